"""Columns whose names say that they are an edge's two ends, such as `src_id` and `dst_id`.

A name is split into words. Two names are a pair if they differ in one word, which tells their
sides apart. The other words, the *remainder*, say how sure it is that the pair are the ends:
`source` and `source_id` surely are, `src_ip` may be, and `from_date` is not.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ....chunked import InputError

NAME_THE_ENDS = "Name the ends with --source-column and --target-column."

_ID_WORDS = {"id", "ids", "node", "vertex"}
# The last word of a name that says something about an edge.
_MEASURES = {
    *("weight", "score", "rating", "probability", "similarity", "count", "amount", "cost"),
    *("distance", "length", "depth", "time", "timestamp", "ts", "date", "datetime", "year"),
}
_KINDS = {"type", "kind", "label", "relation", "predicate", "interaction"}


class _Sides(NamedTuple):
    first: set[str]
    second: set[str]
    directed: bool
    needs_id: bool = False  # whether they make a pair only beside one of `_ID_WORDS`


_SIDES = (
    _Sides(
        {"source", "src", "from", "origin"},
        {"target", "tgt", "dst", "dest", "destination", "to", "sink"},
        directed=True,
    ),
    _Sides({"sender"}, {"receiver", "recipient"}, directed=True),
    _Sides({"start"}, {"end"}, directed=True, needs_id=True),
    _Sides({"left"}, {"right"}, directed=False),
    _Sides({"u"}, {"v"}, directed=False),
    _Sides({"1"}, {"2"}, directed=False, needs_id=True),
    _Sides({"a"}, {"b"}, directed=False, needs_id=True),
    _Sides({"l"}, {"r"}, directed=False, needs_id=True),
)
_SIDE_WORDS = "|".join(word for sides in _SIDES for word in sides.first | sides.second)
_RUN_TOGETHER = re.compile(rf"\b((?:{_SIDE_WORDS})(?=\w))(node|vertex)?(id)?\b")  # `srcid`


class Pair(NamedTuple):
    """A pair that has no direction is in the order of the columns."""

    source: str
    target: str
    directed: bool
    remainder: tuple[str, ...]

    @property
    def sure(self) -> bool:
        return _ID_WORDS.issuperset(self.remainder)

    def is_in(self, columns: Sequence[str]) -> bool:
        return self.source in columns and self.target in columns


def words_of(name: str) -> list[str]:
    """In lower case. `FromNodeID2` has four."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_", " ", name).lower()
    parted = _RUN_TOGETHER.sub(r"\1 \2 \3", spaced)
    return re.findall(r"[^\W\d]+|\d+", parted)


def is_measure(name: str) -> bool:
    """Whether it is named as a quantity or a time, as `edge_weight` and `from_date` are."""
    return not _MEASURES.isdisjoint(words_of(name)[-1:])


def describes_edges(name: str) -> bool:
    return is_measure(name) or not _KINDS.isdisjoint(words_of(name)[-1:])


def side_of(name: str) -> str | None:
    """`source` or `target`, if the name is surely that of such an end."""
    words = set(words_of(name)) - _ID_WORDS
    for sides in _SIDES:
        if len(words) == 1 and sides.directed and not sides.needs_id:
            if words <= sides.first:
                return "source"
            if words <= sides.second:
                return "target"
    return None


def pairs_among(columns: Sequence[str]) -> list[Pair]:
    """Where no two are spelled alike, the only source and the only target: `src` and `dst_id`."""
    if pairs := list(_alike(columns)):
        return pairs
    sources = [name for name in columns if side_of(name) == "source"]
    targets = [name for name in columns if side_of(name) == "target"]
    return [Pair(sources[0], targets[0], True, ())] if len(sources) == len(targets) == 1 else []


def _alike(columns: Sequence[str]) -> Iterator[Pair]:
    words = [[] if is_measure(column) else words_of(column) for column in columns]
    for sides in _SIDES:
        seconds = defaultdict(list)
        for place, remainder in _having(sides.second, words):
            seconds[remainder].append(place)
        for place, remainder in _having(sides.first, words):
            if sides.needs_id and _ID_WORDS.isdisjoint(remainder):
                continue
            for other in seconds[remainder]:
                source, target = (place, other) if sides.directed else sorted((place, other))
                yield Pair(columns[source], columns[target], sides.directed, remainder)


def _having(side: set[str], names: Sequence[list[str]]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The place of each name that has a word of this side, and the name's remainder."""
    for place, words in enumerate(names):
        for index, word in enumerate(words):
            if word in side:
                yield place, (*words[:index], *words[index + 1 :])


def ends_by_name(name: str, columns: Sequence[str], first_two: Sequence[str]) -> Pair | None:
    """The pair that is the ends, or None if there is no pair. Any doubt is an error."""
    pairs = pairs_among(columns)
    sure = [pair for pair in pairs if pair.sure]
    leading = [pair for pair in sure or pairs if pair.is_in(first_two)]
    exact = [pair for pair in sure if not pair.remainder]
    if leading or len(exact) == 1:
        return (leading or exact)[0]
    if len(sure) == 1 and not any(pair.is_in(first_two) for pair in pairs):
        return sure[0]
    if not pairs:
        return None
    readings = dict.fromkeys([tuple(first_two), *(pair[:2] for pair in pairs)])
    listed = ", or ".join(" and ".join(map(repr, ends)) for ends in list(readings)[:3])
    raise InputError(f"{name}: its edges could be between {listed}. {NAME_THE_ENDS}")


def other_end(columns: Sequence[str], named: str, is_source: bool) -> str | None:
    """The partner of the one end that the user has named, or else a column named as that end."""
    pairs = pairs_among(columns)
    partners = {end for pair in pairs if named in pair[:2] for end in pair[:2]} - {named}
    if not partners:
        sure = (pair for pair in pairs if pair.sure and pair.directed)
        partners = {pair.target if is_source else pair.source for pair in sure}
    if len(partners) > 1:
        listed = " or ".join(map(repr, sorted(partners)))
        raise InputError(f"the end opposite {named!r} could be {listed}. {NAME_THE_ENDS}")
    return min(partners, default=None)
