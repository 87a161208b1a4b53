"""The sizes that compressed chunks claim to have. numcodecs accepts one that is too small."""

_FRAME = 0xFD2FB528  # RFC 8878's magic numbers
_SKIPPABLE = range(0x184D2A50, 0x184D2A60)
_REPEATED = 1  # the kind of block that stores one byte, whatever its size


def blosc_bytes(packed: memoryview) -> int:
    """0 if the chunk was cut short."""
    whole = len(packed) >= max(16, _number(packed[12:16]))
    return _number(packed[4:8]) if whole else 0


def zstd_bytes(packed: memoryview, enough: int) -> int | None:
    """The sum over Zstandard's frames, until it is `enough`: numcodecs refuses any more.

    None if a frame does not say. Then numcodecs checks the size.
    """
    total = 0
    while len(packed) >= 6:
        magic, flags = _number(packed[:4]), packed[4]
        if magic in _SKIPPABLE:
            packed = packed[8 + _number(packed[4:8]) :]
            continue
        if magic != _FRAME:
            break
        single_segment, has_checksum = flags >> 5 & 1, flags >> 2 & 1
        start = 6 - single_segment + (0, 1, 2, 4)[flags & 3]
        length = (single_segment, 2, 4, 8)[flags >> 6]
        if not length:
            return None
        total += _number(packed[start : start + length])
        if length == 2:  # a two-byte size is stored less 256
            total += 256
        if total >= enough:
            break
        packed = _after_blocks(packed[start + length :])[4 * has_checksum :]
    return total


def _after_blocks(packed: memoryview) -> memoryview:
    """What follows a frame's last block."""
    last = False
    while packed and not last:
        header = _number(packed[:3])
        last, kind, size = header & 1, header >> 1 & 3, header >> 3
        packed = packed[3 + (1 if kind == _REPEATED else size) :]
    return packed


def _number(stored: memoryview) -> int:
    return int.from_bytes(stored, "little")
