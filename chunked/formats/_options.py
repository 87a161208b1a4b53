"""What the user has said of an input. The rest is found from a text file's first lines."""

import codecs
import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from ..errors import InputError
from ._conditions import Condition, parse_conditions
from ._given_types import GivenType, parse_given_types

_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class TextOptions:
    encoding: str = "utf-8"
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    quotes: bool = True
    comments: bool | None = None
    raw_text: bool = False
    spaces: bool = True  # whether they may be the delimiter
    na_values: tuple[str, ...] | None = None
    types: tuple[GivenType, ...] = ()
    where: tuple[Condition | bytes, ...] = ()
    layer: str | None = None
    observations: str | None = None

    def refuse_array_options(
        self, name: object, layer: bool = False, observations: bool = False
    ) -> None:
        """Raise if one was given that this input does not take."""
        if self.layer is not None and not layer:
            raise InputError(f"--layer is for AnnData and other groups, and {name} is not one.")
        if self.observations is not None and not observations:
            raise InputError(
                f"--observations names an array's dimension, and {name} has none to name. To turn "
                "it, pass --variables rows."
            )

    @property
    def marks(self) -> str:
        """The characters that start a comment."""
        return "" if self.comments is False else "#%"

    @classmethod
    def parse(cls, options: Any) -> "TextOptions":
        encoding, decimal, missing = map(options.get, ("encoding", "decimal", "na_values"))
        try:
            encoding = encoding or "utf-8"
            "".encode(encoding)
        except (LookupError, TypeError, UnicodeError):
            raise InputError(f"--encoding {encoding} is not known. Try utf-8 or cp1252.") from None
        mark = options.get("delimiter")
        mark = None if mark is None else _SPELLED.get(str(mark), str(mark))
        if mark is not None and not re.fullmatch(r"(?![\w\"#%.-])[\t -~]", mark, re.A):
            raise InputError(f"--delimiter {mark!r} will not do. Give one mark, `tab` or `space`.")
        if decimal not in (None, ".", ","):
            raise InputError(f"--decimal {decimal!r} will not do. Give a point or a comma.")
        if isinstance(missing, str):
            missing = missing.split(",") if missing else ()
        elif missing is not None and not isinstance(missing, Iterable):
            missing = [missing]
        return cls(
            codecs.lookup(encoding).name,
            options.get("header"),
            mark,
            decimal,
            _lines(options.get("skip_rows"), "--skip-rows"),
            _lines(options.get("skip_footer"), "--skip-footer"),
            options.get("quotes") is None or bool(options["quotes"]),
            options.get("comments"),
            bool(options.get("raw_text")),
            na_values=None if missing is None else tuple(map(str, missing)),
            types=parse_given_types(options.get("types")),
            where=parse_conditions(options.get("where")),
            layer=_name(options.get("layer")),
            observations=_name(options.get("observations")),
        )


def _name(given: object) -> str | None:
    return None if given is None else str(given)


def _lines(count: object, option: str) -> int | None:
    if count is None:
        return None
    if not isinstance(count, Integral) or not 0 <= int(count) < 1 << 62:
        raise InputError(f"{option} {count!r} will not do. Give a number of lines.")
    return int(count)
