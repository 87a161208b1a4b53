import pytest

from tests.faults.cases import Answers, make_inputs
from tests.support import within


@pytest.fixture(scope="session")
def answers(one, tmp_path_factory):
    make_inputs(inputs := tmp_path_factory.mktemp("inputs"), **within("2MiB", one))
    return Answers(inputs, **one)
