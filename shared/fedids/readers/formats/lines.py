"""Counting and checking the lines of a block of bytes. Lines end with LF, CRLF or CR, and the last may lack its end."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fedids.limits import MAX_LINE_BYTES
from fedids.readers.formats.base import LineFault, Rejected

_MAX_SHOWN_BYTES = 1000  # Of a rejected line.
_BLANK_LINE = b"\r\n"  # A lone LF would merge with a CR that ends the line above.


class CheckedBlock(NamedTuple):
    """A block whose faulty lines are left blank, so that the others keep their numbers, and those faulty lines."""

    text: bytes
    rejected: list[Rejected]


def count_lines(block: bytes) -> int:
    """How many lines the block has, with a last one that lacks its end."""
    count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))  # Faster than `bytes.count`.
    if b"\r" in block:
        count += block.count(b"\r") - block.count(b"\r\n")
    if block and not block.endswith((b"\r", b"\n")):
        count += 1
    return count


def line_end(block: bytes, start: int = 0) -> int:
    """The offset just after the first LF from `start` on, or the block's length."""
    return block.find(b"\n", start) + 1 or len(block)


def is_blank_or_comment(line: str) -> bool:
    """Whether a line of a sensor's log is not meant to hold a record."""
    text = line.lstrip()
    return not text or text.startswith("#")


def blank_unreadable_lines(block: bytes) -> CheckedBlock:
    """Reject the lines that are too long or are not UTF-8. A sound block is not split into lines to find that out."""
    if _is_utf8(block) and not _may_have_long_line(block):
        return CheckedBlock(block, [])
    return _blank_faulty_lines(block, _find_unreadable)


def blank_stray_quotes(block: bytes) -> CheckedBlock:
    """Reject the lines with an odd number of quotes, in which a CSV parser would swallow the next lines."""
    if b'"' not in block:
        return CheckedBlock(block, [])
    return _blank_faulty_lines(block, lambda line: LineFault.STRAY_QUOTE if line.count(b'"') % 2 else None)


def reject_all_lines(block: bytes, reason: str) -> list[Rejected]:
    """Every line of the block, with one reason."""
    return [Rejected(_shown(line), reason, number) for number, line in enumerate(block.splitlines(), 1)]


def _blank_faulty_lines(block: bytes, find_fault: Callable[[bytes], LineFault | None]) -> CheckedBlock:
    lines = []
    rejected = []
    for number, line in enumerate(block.splitlines(keepends=True), 1):
        if fault := find_fault(line):
            rejected.append(Rejected(_shown(line), fault.value, number, fault))
        lines.append(_BLANK_LINE if fault else line)
    return CheckedBlock(b"".join(lines), rejected)


def _find_unreadable(line: bytes) -> LineFault | None:
    if len(line) >= MAX_LINE_BYTES:
        return LineFault.TOO_LONG
    return None if _is_utf8(line) else LineFault.NOT_UTF8


def _may_have_long_line(block: bytes) -> bool:
    """A line at the limit covers a whole step of half the limit, wherever it begins."""
    step = MAX_LINE_BYTES // 2
    return any(block.find(b"\n", start, start + step) < 0 for start in range(0, len(block) - step, step))


def _is_utf8(content: bytes) -> bool:
    if content.isascii():  # It spares making a string.
        return True
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True


def _shown(line: bytes) -> str:
    return line[:_MAX_SHOWN_BYTES].decode(errors="backslashreplace").rstrip()
