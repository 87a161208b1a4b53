"""How a text file parts its rows and fields, and what must go before PyArrow can parse them.

PyArrow knows no comments, padding or runs of spaces. Most blocks have none, and go to it untouched.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .._cells import NULLS
from ._block_scan import RowScan, byte_classes, count_plain, scan_rows

ANY_DELIMITER = "\t;,| "  # in order of preference
_WORTH_COUNTING = 2 << 20  # bytes: a small file need not wait for one more kernel
_BOM = b"\xef\xbb\xbf"
_HIDDEN = b"\xff"  # stands in for a quoted field; UTF-8 never has it
# Groups that repeat possessively are atomic, or Python 3.11.2 takes in part of one that fails.
_QUOTED = r'"(?>[^"]++|"")*+"'
_NUMBER = r"[-+.\d][-+.,\deE]*"
_START, _END, _REST = r"(?<![^\r\n])", r"(?![^\r\n])", r"[^\r\n]*+"


def lines_end(data: bytes | bytearray) -> int:
    last = data.rfind(b"\n")  # a carriage return at the very end may have its line feed to come
    return max(last, data.rfind(b"\r", last + 1, len(data) - 1)) + 1


@dataclass(frozen=True)
class Dialect:
    """A text file's delimiter, decimal mark, quoting and comments."""

    delimiter: str = ","  # a space stands for any run of spaces and tabs; several, for any of them
    decimal: str = "."
    marks: str = "#%"  # a line that starts with one is a comment,
    width: int = 0  # unless it is a row of this many fields
    numbers: bool = False  # whether rows have some, so that a remark in words is no row
    numbered: bool = False  # whether rows start with one, so that `#7` is in doubt
    mixed: bool = False  # whether spaces may stand for the tab between two fields, as in SNAP
    braces: bool = False  # whether lines end in `{attributes}`, as in NetworkX, to be passed over
    quotes: bool = True
    padded: bool = True  # whether the spaces around a field are no part of it
    null_row: bytes = b""  # the bare delimiters that are a row of nulls; any others are no row

    @property
    def is_simple(self) -> bool:
        """Whether one byte that is no space parts the fields, and nothing else does."""
        is_one = len(self.delimiter.encode()) == 1 and self.delimiter != " "
        return is_one and not (self.mixed or self.braces)

    def rows_end(self, data: bytes | bytearray) -> int:
        """Where the last whole row ends."""
        if not self.quotes or b'"' not in data:
            return lines_end(data)
        with memoryview(data) as view, view[: lines_end(data)] as lines:
            if (end := self.scan(lines).end) >= 0:
                return end
        found = re.compile(b"(?>%b)*+" % self.row.pattern).match(data, 0, lines_end(data))
        return found.end() if found else 0

    def scan(self, block: Any, header: bytes = b"") -> RowScan:
        """Where a block's rows end, and whether it needs no `tidy` and repeats no `header`."""
        is_long = self.is_simple and len(block) >= _WORTH_COUNTING
        if is_long and count_plain(block, self.delimiter, self.marks, header):
            return RowScan(len(block), tidy=True, apostrophes=False)
        odd = ("\t" if self.delimiter == " " else "") + (" " if self.mixed else "")
        classes = byte_classes(self.delimiter, self._blanks, self.marks, odd, self.quotes)
        found = scan_rows(block, classes, header)
        return found._replace(tidy=False) if self.braces else found

    def filler_end(self, block: bytes | bytearray) -> int:
        """Where the blank lines and comments at its start end."""
        found = re.match(rf"(?>[{self._parting} \t\r\n]*[\r\n]|{self._comment})*+".encode(), block)
        return found.end() if found else 0

    def first_marked_row(self, block: bytes) -> int | None:
        """Where the first row is that starts as a comment does, among rows that are numbered."""
        marked = re.compile(self._marked.encode())
        rows = self.row.finditer(block) if self.numbered and marked.search(block) else ()
        return next((row.start() for row in rows if marked.match(row[0])), None)

    def rewritten(self, block: bytes, old: bytes, new: bytes) -> bytes:
        """The block with `new` in place of each row that is `old`."""
        return self.row.sub(
            lambda row: new + row[0][len(old) :] if row[0].rstrip(b"\r\n") == old else row[0], block
        )

    def tidy(self, block: bytes | bytearray) -> bytes:
        """The block without comments, padding and rows of empty cells. Lines keep their numbers."""
        if self.braces:
            block = re.sub(rb"[ \t]\{[^\r\n]*+", b"", block)
        (text, quoted), parting, blank = self.hide_quotes(block), self._parting, f"[{self._blanks}]"
        if _BOM in text:  # where files have been joined
            text = re.sub(_START.encode() + _BOM, b"", text)
        padding = rf"(?<![^{parting}\r\n]){blank}++|(?<!{blank}){blank}++(?![^{parting}\r\n])"
        if self.delimiter == " ":
            text, padding = text.replace(b"\t", b" "), rf"{_START} ++| (?![^ \r\n])"
        elif not self.padded:
            padding = rf"{_START}(?:{blank}|[{parting}])*{blank}[{parting}]*+{_END}"
        if any(code in text for code in self._blanks.encode()):
            text = re.sub(padding.encode(), b"", text)
            text = re.sub(b" +", b"\t", text) if self.mixed else text
        empty = rf'{_START}(?>"")?+(?>[{parting}](?>"")?+)++{_END}'.encode()
        text = re.sub(empty, self._if_null_row, text)
        parts = text.split(_HIDDEN) if quoted else [text]
        if len(parts) != len(quoted) + 1:
            raise UnicodeError
        return b"".join(map(bytes.__add__, parts, [*quoted, b""]))

    def _if_null_row(self, row: re.Match[bytes]) -> bytes:
        return row[0] if row[0].replace(b'"', b"") == self.null_row else b""

    def hide_quotes(self, block: bytes | bytearray) -> tuple[bytes, list[bytes]]:
        """The block with no comments and one byte for each quoted field, and those fields."""
        text, quoted = bytes(block), []

        def hide(found: re.Match[bytes]) -> bytes:
            if found[1] is None:  # a carriage return and a line feed must not meet as one ending
                start, end = found.span()
                return b"\n" if text[start - 1 : start] + text[end : end + 1] == b"\r\n" else b""
            if found[1] == b'""':
                return found[1]
            quoted.append(found[1])
            return _HIDDEN

        if any(code in text for code in b'"' + self.marks.encode()):
            field = rf"(?<![^{self._parting}\r\n]){self._padding}({self._quoted})"
            text = re.sub(f"{self._comment}|{field}".encode(), hide, text)
        return text, quoted

    @cached_property
    def row(self) -> re.Pattern[bytes]:
        """The pattern of a comment or a row, with the end of its last line."""
        fields = f"{self._field}(?>[{self._parting}]{self._field})*+"
        return re.compile(rf"(?:{self._comment}|{fields})(?:\r\n?|\n)".encode())

    @property
    def _parting(self) -> str:
        return re.escape(" \t" if self.delimiter == " " else self.delimiter)

    @property
    def _blanks(self) -> str:
        return " " if "\t" in self.delimiter else " \t"

    @property
    def _padding(self) -> str:
        return f"[{self._blanks}]*+" if self.padded and " " not in self.delimiter else ""

    @property
    def _quoted(self) -> str:
        return rf"{_QUOTED}(?={self._padding}(?![^{self._parting}\r\n]))" if self.quotes else "(?!)"

    @property
    def _field(self) -> str:
        bare = ('(?!")' if self.quotes else "") + rf"[^{self._parting}\r\n]*+"
        return f"{self._padding}(?:{self._quoted}{self._padding}|{bare})"

    @property
    def _marked(self) -> str:
        """The start of a line that has a comment's mark, and is no spreadsheet's error."""
        mark = f"(?=[{re.escape(self.marks)}])" if self.marks else "(?!)"
        return rf"{_START}[{self._blanks}]*+{mark}(?!#N/A|#[A-Z/0]+[!?]|#(?:NV|#{{3,}})[\t;,|])"

    @property
    def _comment(self) -> str:
        if not self.width:
            return self._marked + _REST
        gap, first, value = f"[{self._parting}]", self._field, _NUMBER
        if self.delimiter == " ":
            gap, first = r"[ \t]++", r"\S{2,}+"
            if self.numbers and not self.numbered:  # the mark may be a word with its count
                first = rf"(?:{first}|\S(?=[-+.\d \t]++{_END}))"
        elif not self.numbered:
            value = "|".join([value, "(?i:nan|-?inf)", *NULLS])
        number = rf'(?:[^\r\n]*{gap})?[ "]*+(?:{value})[ "]*(?![^{self._parting}\r\n])'
        remark = rf"[#%]++[ \t](?!{number})" if self.numbers else "(?!)"
        row = rf"(?!{remark}){first}(?:{gap}{self._field}){{{self.width - 1}}}[ \t]*+{_END}"
        return f"{self._marked}(?!{row}){_REST}"
