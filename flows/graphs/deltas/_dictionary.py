"""Lists of ids with their vertex numbers, brought to the device for the kernel `look_up`."""

from itertools import accumulate, pairwise

from ....chunked.arrays import Joined, Source
from ....clusters.device import Array, view
from ....clusters.executor import Workspace
from ..engine import load_all

Dictionary = tuple[tuple[Source, Source], ...]  # lists of ascending ids, with their numbers


def load_dictionary(
    space: Workspace, dictionary: Dictionary, ids: Array, numbers: Array, of_graph: bool
) -> list[tuple[Array, Array]]:
    """Each list's ids and numbers on the device. `ids` and `numbers` are room for them all.

    `of_graph` says that these are the integer ids of the graph whose partitions the stage keeps.
    The first list is then its base's, and stays in the worker's cache if that has room for it.
    """
    stops = list(accumulate((listed.shape[0] for listed, _ in dictionary), initial=0))
    places = [(ids[start:stop], numbers[start:stop]) for start, stop in pairwise(stops)]
    first, end = stops[1], stops[-1]
    cache = space.cache if of_graph and space.cache and len(space.cache.ids) >= 12 * first else None
    if cache:
        rest = cache.ids[8 * first :]
        places[0] = view(cache.ids, (first,), "int64"), view(rest, (first,), "uint32")

    wanted = [] if cache and cache.has_ids else list(zip(places[0], dictionary[0], strict=True))
    if end > first:  # the deltas' lists are short, so one reader takes many
        later = map(Joined, zip(*dictionary[1:], strict=True))
        wanted += zip((ids[first:end], numbers[first:end]), later, strict=True)
    load_all(space, wanted)
    if cache:
        cache.has_ids = True
    return places
