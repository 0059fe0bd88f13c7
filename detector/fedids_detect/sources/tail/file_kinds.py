"""Tells a log that the model should have been able to read from the other files that lie beside logs."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fedids.errors import InputError
from fedids.flows.sensors.zeek import file_name_problem
from fedids.readers import compression
from fedids.readers.decoder import Decoder
from fedids_detect.model_choice import ModelChoice
from fedids_detect.sources.base import foreign_input_reason, split_whole_lines
from fedids_detect.sources.tail.folder_scan import FileStat
from fedids_detect.state.store import StateKey, Store

_PREFIX_BYTES = 4096
_ZEEK_PREFIXES = (b"#separator", b'{"ts":')
_SAME_TIME_S = 3600  # A JSON log is a copy of the conn.log beside it if both were written within this time.
_MAX_KINDS = 100
_UNSUPPORTED_ARCHIVES = (".7z", ".rar", ".tar", ".tgz", ".br", ".lz", ".lzma", ".lzo", ".sz", ".snappy", ".z")
_GENERIC_SUFFIXES = ("", ".log", ".json", ".txt")  # Files of many kinds have these.


class _Kind(NamedTuple):
    """What the names of a log's rotated copies share, such as conn and .log."""

    stem: str
    suffix: str


_ZEEK_CONN = _Kind("conn", ".log")
_READ_KINDS = StateKey[list[list[str]]]("kinds_of_file")


class FileKinds:
    """Learns what the input's logs are called, and compares other files with them."""

    def __init__(self, store: Store, choice: ModelChoice) -> None:
        self._store = store
        self._choice = choice
        self._read_kinds = {_Kind(*kind) for kind in store.get(_READ_KINDS, [])}
        self._conn_written_s: dict[Path, float] = {}  # By folder.

    def note_as_read(self, path: Path) -> None:
        """Learn from a file that had records."""
        if len(self._read_kinds) < _MAX_KINDS:
            self._read_kinds.add(_kind_of(path))

    def other_zeek_log_reason(self, path: Path, stat: FileStat) -> str | None:
        """Why a file is plainly one of Zeek's many other logs, if so. This is far cheaper than reading it."""
        if not self._reads_flows:
            return None
        if problem := file_name_problem(path.name):
            return problem
        if path.name.startswith("json_streaming_conn.") and self._lies_beside_conn(path, stat):
            return "it is a copy of conn.log"  # It is rotated more often, so their beginnings differ.
        lines = split_whole_lines(read_prefix(path)).whole
        if not lines.startswith(_ZEEK_PREFIXES) or _kind_of(path).stem == _ZEEK_CONN.stem:
            return None
        decoder = Decoder(self._choice.model.columns_problem, rows_are_lines=True)
        return foreign_input_reason(decoder, list(decoder.feed(lines, starts_file=True)))

    def seems_a_log(self, path: Path, latest_header: bytes) -> bool:
        """Whether a file is named or laid out like the logs that are read, or is named so that nobody can tell."""
        kind = _kind_of(path)
        log_kinds = self._read_kinds | {_ZEEK_CONN} if self._reads_flows else self._read_kinds
        if kind.suffix in _UNSUPPORTED_ARCHIVES or kind in log_kinds:
            return True
        has_telling_suffix = kind.suffix not in _GENERIC_SUFFIXES and kind.suffix in {log.suffix for log in log_kinds}
        if not has_telling_suffix:
            return False
        prefix = read_prefix(path)
        columns = _words(latest_header)
        has_most_columns = len(columns & _words(prefix)) > len(columns) / 2
        return has_most_columns or b"\0" in prefix

    def save(self) -> None:
        """Write the kinds within the open transaction."""
        self._store.put(_READ_KINDS, [list(kind) for kind in sorted(self._read_kinds)])

    @property
    def _reads_flows(self) -> bool:
        return self._choice.model.input_spec.kind == "flows"

    def _lies_beside_conn(self, path: Path, stat: FileStat) -> bool:
        """conn.log is missing for a moment after each rotation, so its last time is remembered."""
        with suppress(OSError):
            self._conn_written_s[path.parent] = path.with_name("conn.log").stat().st_mtime
        return abs(self._conn_written_s.get(path.parent, math.inf) - stat.written_s) < _SAME_TIME_S


def read_prefix(path: Path) -> bytes:
    """A file's first few kilobytes, after any decompression, or nothing if it cannot be read."""
    with suppress(InputError, OSError, *compression.DAMAGE_ERRORS), compression.open_decompressed(path) as stream:
        return stream.read(_PREFIX_BYTES)
    return b""


def _kind_of(path: Path) -> _Kind:
    name = path.name.lower()
    before_dot_or_digit, *_ = re.split(r"[.\d]", name)
    stem = before_dot_or_digit.rstrip("-_ ")
    for suffix in reversed(Path(name).suffixes):
        is_from_rotation = suffix in compression.SUFFIXES or suffix.removeprefix(".").isdigit()
        if not is_from_rotation:
            return _Kind(stem, re.sub(r"[-_]\d.*", "", suffix))  # Without a date, as in .log-20231114.
    return _Kind(stem, "")


def _words(text: bytes) -> set[bytes]:
    return set(re.findall(rb"\w+", text.lower()))
