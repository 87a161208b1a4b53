"""A text file's bytes, decompressed and as UTF-8, in blocks of whole rows.

PyArrow's own streaming reader holds dozens of blocks, which no small budget allows.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from ...errors import InputError, first_line, is_outage
from ...fs import open_buffered, open_native
from ._dialect import Dialect, lines_end

COMPRESSIONS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
MAX_ROW = 16 << 20  # bytes
_BOM = "\ufeff".encode()
_STEP = 1 << 16


def suffix_of(path: Path) -> str:
    """The extension that names a file's format, in lower case and ignoring any compression's."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def count_lines(text: bytes | bytearray) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


@dataclass(frozen=True)
class TextPosition:
    """An offset in a file's decoded text. Lines are counted only when a message needs one."""

    path: Path
    encoding: str
    offset: int = 0
    end: int = 1 << 62  # where the text stops, if the file goes on with a footer

    @property
    def seekable(self) -> bool:
        """Whether the text is the file's own bytes."""
        return self.encoding == "utf-8" and self.path.suffix.lower() not in COMPRESSIONS

    def after(self, nbytes: int) -> "TextPosition":
        return TextPosition(self.path, self.encoding, self.offset + nbytes, self.end)

    def named(self, lines: int = 0) -> str:
        """The file and line for a message, counted `lines` further on from here."""
        with _opened(TextPosition(self.path, self.encoding)) as stream:
            left, last = self.offset, b""
            while left and (text := stream.read(min(left, 16 * _STEP))):
                lines += count_lines(last + text) - count_lines(last)
                left, last = left - len(text), text[-1:]
        return f"{self.path}, line {lines + 1}"

    def not_text(self) -> InputError:
        return InputError(
            f"{self.path} is not {self.encoding} text. If it is text, name its encoding with "
            "--encoding, such as cp1252 or utf-16; if it is compressed, end its name with .gz, "
            ".bz2 or .zst."
        )


def blocks(
    place: TextPosition, size: int, dialect: Dialect | None
) -> Iterator[tuple[TextPosition, bytearray]]:
    """Yield blocks of about `size` bytes that end with a row or, with no dialect, a line."""
    with _opened(place) as stream:
        rest, count = b"" if place.offset else stream.read(len(_BOM)), 1
        if rest == _BOM:
            place, rest = place.after(len(_BOM)), b""
        while count:
            wanted = len(rest) + max(size, min(len(rest), MAX_ROW + 1 - len(rest)))
            block = bytearray(min(wanted, max(len(rest), place.end - place.offset)))
            block[: len(rest)] = rest
            with memoryview(block) as view, view[len(rest) :] as room:
                count = stream.readinto(room)
            del block[len(rest) + count :]
            if not count and block:
                block += b"\n"
            end = dialect.rows_end(block) if dialect else lines_end(block)
            rest = bytes(block[end:])
            del block[end:]
            if block:
                yield place, block
                place = place.after(end)
            if len(rest) > MAX_ROW or (rest and not count):
                long = f", or is longer than the limit of {MAX_ROW >> 20} MiB" if count else ""
                raise InputError(
                    f"{place.named()}: this row has an unclosed quote or text after a closing one"
                    f"{long}. A quote inside quotes is doubled; --no-quotes reads them all as text."
                )


def ranges(place: TextPosition, size: int) -> Iterator[tuple[TextPosition, int]]:
    """A seekable file in whole lines, as places and lengths. At a long line, it ends with 0."""
    with open_buffered(place.path) as file:
        end = min(place.end, file.seek(0, os.SEEK_END))
        while place.offset < end:
            file.seek(stop := min(end, place.offset + size))
            stop += len(line := file.readline(min(_STEP, end - stop)))
            if stop < end and not line.endswith(b"\n"):
                yield place, 0
                return
            yield place, stop - place.offset
            place = place.after(stop - place.offset)


def read_range(place: TextPosition, nbytes: int) -> pa.Buffer:
    """Read a range of a seekable file.

    In PyArrow's pool, which keeps its pages: fresh ones cost as much as parsing.
    """
    with open_native(place.path) as file:
        file.seek(place.offset)
        block = file.read_buffer(nbytes)
    ended = block[-1:].to_pybytes() in (b"", b"\n")
    return block if ended else pa.py_buffer(block.to_pybytes() + b"\n")


def lines_from(place: TextPosition) -> Iterator[tuple[TextPosition, bytes]]:
    """Yield each line with its position. This is slow, and meant for the top of a file."""
    for start, block in blocks(place, _STEP, None):
        for line in bytes(block).splitlines(keepends=True):
            yield start, line
            start = start.after(len(line))


@contextmanager
def _opened(place: TextPosition) -> Iterator[pa.NativeFile]:
    path = place.path
    try:
        with pa.input_stream(open_native(path), COMPRESSIONS.get(path.suffix.lower())) as packed:
            stream = pa.transcoding_input_stream(packed, place.encoding, "utf-8")
            if place.seekable:
                stream.seek(place.offset)
            for done in range(0, 0 if place.seekable else place.offset, _STEP):
                stream.read(min(_STEP, place.offset - done))
            yield stream
    except UnicodeError:
        raise place.not_text() from None
    except (pa.ArrowException, OSError) as error:
        if is_outage(error):
            raise
        raise InputError(
            f"{path} cannot be read to its end ({first_line(error)}). Copy it again, or "
            "check its extension."
        ) from None
