"""What the user has said of a text file. The rest is found from its first lines."""

import codecs
import re
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import pyarrow as pa

from ._errors import InputError

_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class TextOptions:
    encoding: str = "utf-8"
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    quotes: bool = True
    spaces: bool = True  # whether they may be the delimiter
    na_values: tuple[str, ...] | None = None
    types: tuple[tuple[str, pa.DataType, str | None], ...] = ()

    @classmethod
    def parse(cls, options: Any) -> "TextOptions":
        encoding, decimal, skip = map(options.get, ("encoding", "decimal", "skip_rows"))
        try:
            "".encode(encoding := encoding or "utf-8")
        except (LookupError, TypeError, UnicodeError):
            raise InputError(f"--encoding {encoding} is not known. Try utf-8 or cp1252.") from None
        mark = options.get("delimiter")
        mark = None if mark is None else _SPELLED.get(str(mark), str(mark))
        if mark is not None and not re.fullmatch(r"(?![\w\"#%.-])[\t -~]", mark, re.A):
            raise InputError(f"--delimiter {mark!r} will not do. Give one mark, `tab` or `space`.")
        if decimal not in (None, ".", ","):
            raise InputError(f"--decimal {decimal!r} will not do. Give a point or a comma.")
        if skip is not None and not (isinstance(skip, Integral) and 0 <= int(skip) < 1 << 62):
            raise InputError(f"--skip-rows {skip!r} will not do. Give a number of lines.")
        header, quotes = options.get("header"), options.get("quotes")
        missing = options.get("na_values")
        if isinstance(missing, str):
            missing = missing.split(",") if missing else ()
        elif missing is not None and not hasattr(missing, "__iter__"):
            missing = [missing]
        return cls(
            codecs.lookup(encoding).name,
            header,
            mark,
            decimal,
            None if skip is None else int(skip),
            quotes is None or bool(quotes),
            na_values=None if missing is None else tuple(map(str, missing)),
        )
