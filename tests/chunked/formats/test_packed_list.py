"""A packed list behaves as a list does."""

import pickle
import random
from operator import itemgetter

import pytest

from outcore.chunked.formats._packed_list import PackedList, sorted_packed


@pytest.mark.parametrize("length", [0, 1, 63, 64, 65, 200])
def test_it_is_indexed_and_sliced_as_a_list(length):
    items = [f"part-{number}" for number in range(length)]
    packed = pickle.loads(pickle.dumps(PackedList(items)))
    assert (list(packed), len(packed)) == (items, length)
    assert [packed[index] for index in range(-length, length)] == 2 * items
    with pytest.raises(IndexError):
        packed[length]
    ends = [None, -70, -1, 0, 1, 63, 64, 65, 128, 199, 500]
    for part in (slice(start, stop, step) for start in ends for stop in ends for step in (1, 3)):
        assert list(packed[part]) == items[part]


def test_sorting_is_stable_across_runs():
    items = list(enumerate(random.Random(0).choices(range(50), k=3000)))
    assert list(sorted_packed(items, itemgetter(1))) == sorted(items, key=itemgetter(1))
