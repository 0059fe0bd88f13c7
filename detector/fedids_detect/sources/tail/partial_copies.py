"""Tells a copy of a log that is still being made from a new log that happens to begin in the same way."""

import os
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from fedids.errors import InputError
from fedids.readers import compression
from fedids_detect.sources.tail.locations import LogLocations
from fedids_detect.sources.tail.positions import Positions

_COMPARED_BYTES = 1 << 16


class Likeness(Enum):
    """How a file's end compares with the same place in the longer logs that begin like it."""

    SAME = auto()
    DIFFERENT = auto()
    UNKNOWN = auto()  # Those logs have gone, or have been truncated.


def compare_with_longer_logs(path: Path, positions: Positions, locations: LogLocations) -> Likeness:
    """Compare a file that is shorter than the position in a log with the same beginning."""
    with compression.open_decompressed(path) as stream:
        alike = positions.beginning_like(stream)
        size = stream.seek(0, os.SEEK_END)

    originals = []
    for position in alike:
        for original in locations.paths_of(position.inode):
            # Unless it has been truncated since it was read.
            if position.offset > size and _bytes_before(original, position.offset).endswith(position.tail):
                originals.append(original)
    if not originals:
        return Likeness.UNKNOWN
    own_end = _bytes_before(path, size)
    is_same = any(_bytes_before(original, size) == own_end for original in originals)
    return Likeness.SAME if is_same else Likeness.DIFFERENT


def _bytes_before(path: Path, offset: int) -> bytes:
    """The content just before an offset, or nothing if the file cannot be read."""
    size = min(offset, _COMPARED_BYTES)
    with suppress(InputError, OSError, *compression.DAMAGE_ERRORS), compression.open_decompressed(path) as stream:
        stream.seek(offset - size)
        return stream.read(size)
    return b""
