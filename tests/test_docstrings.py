"""`help` is enough for every public name: its docstring is whole, and its example is true."""

import doctest
import inspect
import re
from functools import cached_property
from typing import is_typeddict

import pytest

from outcore import chunked, clusters, flows

PUBLIC = {name: getattr(m, name) for m in (chunked, clusters, flows) for name in m.__all__}
FUNCTIONS = [name for name, value in PUBLIC.items() if not inspect.isclass(value)]
CLASSES = [name for name in PUBLIC if name not in FUNCTIONS]
PROPERTIES = property, cached_property
NOT_RUN = {"serve", "demo"}  # the first never returns, and CI runs the second from real installs


def entries(value, heading):
    """The names that one section of a docstring describes."""
    parts = re.split(r"^(\w+)\n-+\n", inspect.cleandoc(value.__doc__ or ""), flags=re.M)
    section = dict(zip(parts[1::2], parts[2::2], strict=True)).get(heading, "")
    lines = re.findall(r"^(\S.*)\n    \S", section, flags=re.M)
    return [name.lstrip("*") for line in lines for name in line.split(" : ")[0].split(", ")]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_describes_its_parameters_and_result(name):
    function = PUBLIC[name]
    assert entries(function, "Parameters") == list(inspect.signature(function).parameters)
    assert entries(function, "Returns")


def test_every_option_is_described():
    common = flows.Options.__annotations__.keys()
    assert set(entries(flows.Options, "Parameters")) == common
    of_graphs = flows.GraphOptions.__annotations__.keys() - common
    assert set(entries(flows.GraphOptions, "Parameters")) == of_graphs


@pytest.mark.parametrize("name", [name for name in CLASSES if not is_typeddict(PUBLIC[name])])
def test_a_class_describes_its_attributes_and_methods(name):
    kind = PUBLIC[name]
    members = {key: value for key, value in vars(kind).items() if not key.startswith("_")}
    attributes = {key for key, value in members.items() if isinstance(value, PROPERTIES)}
    attributes |= {key for key in inspect.get_annotations(kind) if not key.startswith("_")}
    assert set(entries(kind, "Attributes")) == attributes
    assert [key for key in members.keys() - attributes if not getattr(kind, key).__doc__] == []


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("name", PUBLIC)
def test_the_example(name, one, tmp_path, monkeypatch):
    _, heading, text = inspect.cleandoc(PUBLIC[name].__doc__ or "").partition(
        "Examples\n--------\n"
    )
    test = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    assert heading and test.examples
    if name not in NOT_RUN:
        assert any(example.want for example in test.examples)
        assert not any(example.options.get(doctest.SKIP) for example in test.examples)
    monkeypatch.chdir(tmp_path)
    failures = []
    with clusters.connect(one["cluster"], device="cpu"):
        doctest.DocTestRunner(verbose=False).run(test, out=failures.append)
    assert not failures, "".join(failures)
