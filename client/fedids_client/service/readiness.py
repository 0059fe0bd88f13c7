"""Whether a site's policy and data can be used, found out before any training needs them."""

import glob
import hashlib
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fedids.errors import InputError, listed
from fedids.model import Model, model_file
from fedids.readers import discovery
from fedids.records.labels.incident_list import IncidentList
from fedids.records.labels.labels import label_key
from fedids.types import Array
from fedids_client.policy import approvals
from fedids_client.policy.site_policy import FILE_NAME, Policy
from fedids_client.privacy.shared_values import ApprovedRecords
from fedids_client.state import models
from fedids_client.state.daemon_state import DataStatus
from fedids_protocol.clock import SYSTEM_CLOCK, Clock

_QUICK_S = 5  # `fedids status` reads the data itself if the last reading took no longer.
_MIN_PAUSE_S, _PAUSE_FOR_A_SECOND_OF_READING = 10, 20

log = logging.getLogger("fedids")


@dataclass(frozen=True)
class SiteData:
    policy: Policy
    records: ApprovedRecords
    is_marked: Array
    misfit: str | None


def assess(folder: Path) -> DataStatus:
    """For `fedids status`, which writes nothing."""
    last = DataStatus.of(folder)
    if last is None or (last.took_s <= _QUICK_S and not _still_holds(last, folder)):
        return _read(folder)[0]
    try:
        _check_without_reading(folder)
    except (InputError, OSError) as error:
        return last.model_copy(update={"problem": str(error)})
    return last


class DataWatch:
    """A running site's readings of its data. The latest is in data.json."""

    def __init__(self, folder: Path, clock: Clock = SYSTEM_CLOCK) -> None:
        self._folder, self._clock, self._next_look_s = folder, clock, 0.0
        self.last = DataStatus.of(folder)

    @property
    def is_sound(self) -> bool:
        return not (self.last and (self.last.problem or self.last.misfit))

    def read(self) -> SiteData:
        with suppress(InputError):  # The reading says why.
            approvals.migrate(self._folder)
        reading, data = _read(self._folder)
        self._record(reading)
        if data is None:
            raise InputError(reading.problem)
        return data

    def look(self) -> None:
        """Read the data again if it has changed, but spend only a small share of the time on that."""
        if self._clock.monotonic() < self._next_look_s:
            return
        self._next_look_s = self._clock.monotonic() + _MIN_PAUSE_S
        if self.last is None or not _still_holds(self.last, self._folder):
            reading, _ = _read(self._folder)
            if reading.problem and reading.problem != (self.last and self.last.problem):
                log.info("This site cannot take part in a training: %s", reading.problem)
            self._record(reading)

    def note_misfit(self, error: InputError) -> None:
        """The data was read, but a training could not use it."""
        if self.last and not self.last.problem:
            self._record(self.last.model_copy(update={"misfit": str(error)}))

    def _record(self, reading: DataStatus) -> None:
        self.last = reading
        pause_s = max(_MIN_PAUSE_S, _PAUSE_FOR_A_SECOND_OF_READING * reading.took_s)
        self._next_look_s = self._clock.monotonic() + pause_s
        reading.write(self._folder / DataStatus.name)


def _still_holds(reading: DataStatus, folder: Path) -> bool:
    return not reading.problem and reading.files == _stamp(folder)


def _read(folder: Path) -> tuple[DataStatus, SiteData | None]:
    stamp, start = _stamp(folder), time.monotonic()
    try:
        policy = Policy.read(folder)
        records, is_marked = policy.own_records(folder)
    except (InputError, OSError) as error:
        last = DataStatus.of(folder)
        lists = last.matched_lists if last else None
        return DataStatus(files=stamp, took_s=time.monotonic() - start, problem=str(error), matched_lists=lists), None
    model = _federation_model(folder)
    reading = DataStatus(
        files=stamp,
        misfit=_misfit(records, model) if model else None,
        not_shared=records.not_shared,
        matched_lists=policy.lists_checksum(folder),
        took_s=time.monotonic() - start,
    )
    return reading, SiteData(policy, records, is_marked, reading.misfit)


def _federation_model(folder: Path) -> Model | None:
    try:
        model = model_file.load(folder / models.CURRENT, own_threshold=False)
    except InputError:
        return None
    return model if model.number else None


def _misfit(records: ApprovedRecords, model: Model) -> str | None:
    """Why these rows could not train together with those that made the model."""
    about = f"its data does not fit model {model.number}"
    if not records.input_spec.serves(model.input_spec):
        return f"{about}, which reads another kind of input"
    benign, *attacks = map(label_key, model.classes)
    disputed = [
        label.spelling
        for label in records.labels.distinct
        if label_key(label.spelling) in ([benign] if label.is_attack else attacks)
    ]
    if disputed:
        return f"{about}: they disagree on whether {listed(disputed)} is benign"
    try:
        model.feature_schema.encode(records.inputs.columns)
    except InputError as error:
        return f"{about}: {error}"
    return None


def _check_without_reading(folder: Path) -> None:
    data = Policy.read(folder).data
    for pattern in (*data.files, *map(str, data.alerts)):
        if not _files(folder, pattern):
            raise InputError(f"{folder / pattern}: no such file")
    if data.incidents:
        IncidentList(folder / data.incidents)


def _stamp(folder: Path) -> str:
    """It changes with the policy, the model, and any file that the policy names. Empty if it cannot be made."""
    try:
        data, stamp = Policy.read(folder).data, hashlib.sha256()
        for pattern in filter(None, (FILE_NAME, models.CURRENT, data.incidents, *data.files, *data.alerts)):
            for file in _files(folder, str(pattern)):
                found = file.stat()
                stamp.update(repr((file.name, found.st_size, found.st_mtime_ns, found.st_ctime_ns)).encode())
    except (InputError, OSError):
        return ""
    return stamp.hexdigest()


def _files(folder: Path, pattern: str) -> list[Path]:
    path = folder / pattern
    if path.is_dir():
        return discovery.files_in(path)
    return [path] if path.exists() else [folder / name for name in sorted(glob.glob(pattern, root_dir=folder))]  # noqa: PTH207
