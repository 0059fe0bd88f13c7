"""What all sources have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TypedDict

from fedids.limits import MAX_LINE_BYTES
from fedids.readers.decoder import Decoder
from fedids.readers.formats.base import Batch
from fedids.readers.formats.jsonl import JsonLayout

IDLE_S = 0.05


class SourceStatus(TypedDict, total=False):
    unscored_bytes: int
    unreadable_files: list[str]
    passed_over_files: int


class Source(ABC):
    is_live = True  # Otherwise it is a replay, which ends.
    problem: str | None = None

    @abstractmethod
    def read(self) -> Iterator[list[Batch] | None]:
        """What has arrived, or None now and then while nothing does."""

    def status(self) -> SourceStatus:
        """For `fedids status`."""
        return {}

    def save(self) -> None:  # noqa: B027
        """Write the place after what was last read. The transaction may be tried again."""

    def confirm(self) -> None:  # noqa: B027
        """What was last read is now stored."""


def whole_lines(content: bytes) -> tuple[bytes, bytes]:
    """The whole lines, and the rest. A line that is past the limit is not waited for."""
    cut = content.rfind(b"\n") + 1 or content.rfind(b"\r") + 1
    return (content, b"") if len(content) - cut >= MAX_LINE_BYTES else (content[:cut], content[cut:])


def why_foreign(decoder: Decoder, batches: list[Batch]) -> str | None:
    """Why an input that begins with these batches is not for this model at all, if so."""
    rejected = [line for batch in batches for line in batch.rejected]
    if any(len(batch.table) for batch in batches) or decoder.header not in (b"", JsonLayout.header):
        return None
    if decoder.header_problem and not decoder.header:
        return decoder.header_problem
    return f"it {rejected[0].reason}" if rejected else None
