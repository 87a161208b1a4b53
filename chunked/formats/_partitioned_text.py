"""Text parts in Hive's `name=value` folders, which give each of their rows more columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..columns import is_text
from ..errors import InputError
from ._cell_parsers import as_given, plain_integers, without
from ._given_types import types_by_name
from ._options import TextOptions
from ._parts import Keys, folder_fields
from .text import NeedsWiderType, TextFile, open_text


@dataclass(frozen=True, kw_only=True)
class PartitionedText(TextFile):
    """Text parts, with a column for each name in their folders.

    Its `names` are only those of the columns in the files.
    """

    keys: Mapping[Path, Keys]

    def _unfiltered(self, nbytes: int, mark: Any) -> Iterator[tuple[Any, pa.RecordBatch]]:
        own = [field for field in self.schema if field.name in self.names]
        stored = pa.schema(own or [(self.names[0], pa.string())])  # only to count the rows
        ids = tuple(name for name in self.ids if name in self.names)
        first = mark[0] if mark else 0
        for part, top in enumerate(self.starts[first:], first):
            path, text = top.path, replace(self.only([top]), schema=stored, ids=ids)
            values = {field.name: self._value(path, field) for field in self._from_folders(path)}
            start = (0, mark[1]) if mark and part == first else None
            try:
                for place, batch in TextFile._unfiltered(text, nbytes, start):
                    columns = [
                        pa.repeat(values[name], len(batch)) if name in values else batch[name]
                        for name in self.schema.names
                    ]
                    yield place and (part, place[1]), pa.record_batch(columns, self.schema.names)
            except NeedsWiderType as wider:
                changed = [field for field in wider.file.schema if field not in stored]
                wider.file = replace(self._widened_to(changed), notices=wider.file.notices)
                raise

    def _from_folders(self, path: Path) -> list[pa.Field]:
        """The columns that no part holds, and those that this one has only in its folders."""
        lacking = self.keys[path].keys() - set(self.layouts.get(path) or self.names)
        return [f for f in self.schema if f.name in lacking or f.name not in self.names]

    def _value(self, path: Path, field: pa.Field) -> pa.Scalar:
        cell = pa.array([self.keys[path].get(field.name)], pa.string())
        cell, given = without(cell, self.options.na_values or ()), self.given.get(field.name)
        try:
            if field.name in self.ids and not is_text(field.type):
                return plain_integers(cell)[0]
            return as_given(cell, field.type, ".", given and given.format)[0]
        except pa.ArrowInvalid:
            message = f"{path}: its folder's {field.name}={cell[0]} is not {field.type}."
            if field.name not in self.ids:
                raise InputError(f"{message} Check --types and --na-values.") from None
            raise NeedsWiderType(
                message, self._widened_to([field.with_type(pa.string())])
            ) from None

    def _widened_to(self, changed: Sequence[pa.Field]) -> "PartitionedText":
        kinds = {field.name: field.type for field in changed}
        if kinds.keys() & set(self.ids):
            kinds |= dict.fromkeys(self.ids, pa.string())
        schema = pa.schema((field.name, kinds.get(field.name, field.type)) for field in self.schema)
        return replace(self, schema=schema)


def open_text_parts(paths: Sequence[Path], keys: Sequence[Keys], options: TextOptions) -> TextFile:
    """Open text parts that may lie in `name=value` folders.

    A column that a file holds is read from it, whatever its folders say.
    """
    named = folder_fields(keys)
    folded = {field.name.casefold() for field in named}
    others = tuple(given for given in options.types if given.column.casefold() not in folded)
    text = open_text(paths, replace(options, types=others))
    named = [field for field in named if field.name not in text.names]
    given = types_by_name(options.types, [*text.names, *(field.name for field in named)], paths[0])
    if given.keys() & set(text.names) != text.given.keys():
        inside = tuple(each for name, each in given.items() if name in text.names)
        text = open_text(paths, replace(options, types=inside))
    if not named and not (folded and text.layouts):
        return text
    named = [f.with_type(given[f.name].kind) if f.name in given else f for f in named]
    added = {
        "schema": pa.schema([*text.schema, *named]),
        "sample": {**text.sample, **{field.name: () for field in named}},
        "given": given,
    }
    return PartitionedText(**_fields_of(text) | added, keys=dict(zip(paths, keys, strict=True)))


def _fields_of(text: TextFile) -> dict[str, Any]:
    return {field.name: getattr(text, field.name) for field in fields(TextFile)}
