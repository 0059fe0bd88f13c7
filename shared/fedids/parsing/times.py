"""Times, however they were written. One without a zone is in this machine's."""

import re
import time
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedids.errors import BadRowsError, InputError
from fedids.parsing import cells
from fedids.types import Array

DAY_S = 86_400
_ZONE = r"(?i):\d\d(?:\.\d+)? ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)$"
_TIME_OF_DAY = re.compile(r"(?i)(?<!\d)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[+-]\d\d:?(?:\d\d)?$)?")
_MONTH = re.compile(r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
_HOUR = r"(?:^|[^\d:])(?P<hour>\d\d?):\d\d"
_SERIAL_DAY = r"^\s*4\d{4}(\.\d+)?\s*$"  # The years 2009 to 2036. Seconds would not have so many decimals.
_NOON_STEP_S = 6 * 3600  # From 12:59 to 1:00 is twelve hours back, less a break for lunch.
_EARLIEST_UNIX_S = 1e8
_OFFSET_STEP_S = 900  # Every zone changes its offset on a quarter of an hour.


def to_unix_seconds(column: pa.ChunkedArray, name: str) -> Array:
    """A column of times as Unix seconds, from Unix time in any usual unit or from written dates."""
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    with suppress(pa.ArrowInvalid):
        return _from_unix(column.cast(pa.float64(), safe=False).to_numpy())
    for zone in ("UTC", None):  # What sensors write, read without a Python object for each row.
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            moments = pc.replace_substring(column, "/", "-", max_replacements=2).cast(pa.timestamp("us", zone))
            values = moments.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy() / 1e6
            return values if zone else _from_local(values)
    values, text = cells.numbers_and_text(column)
    if not text:
        return _from_unix(values)
    written, dated = cells.spellings(column), set(text)
    dates = pd.Series([value.strip() if value in dated else None for value in written.values], dtype=object)
    if partial := [value for value in text if _lacks_date(value)]:
        cause = f"column {name!r}: {partial[0].strip()[:60]!r} lacks its day, month or year; write 2024-01-31"
        raise BadRowsError(cause, written.isin(partial))
    moments = _from_dates(dates, written, name)
    moments = np.where(dates.str.contains(_ZONE, na=True), moments, _from_local(moments))
    return np.where(np.isnan(values), moments[written.index], _from_unix(values))


def parse_user_times(column: pa.ChunkedArray, name: str, *, as_end: bool = False) -> Array:
    """Times that a person wrote. As the end of a period, a date without a time of day includes that whole day."""
    written = cells.spellings(column)
    numbers = {value: cells.as_number(cells.normalise_text(value)) for value in written.values}
    for value, number in numbers.items():
        if number is not None and number < _EARLIEST_UNIX_S:
            raise InputError(f"column {name!r}: {value!r} could be a spreadsheet's number for a date; write 2024-01-31")
    days = [value for value, number in numbers.items() if as_end and number is None and ":" not in value]
    return np.asarray(to_unix_seconds(column, name) + (DAY_S - 1e-6) * written.isin(days))


def check_clock(column: pa.ChunkedArray, name: str) -> None:
    """Refuse what only a whole column shows: a spreadsheet's numbers for dates, or 12 hours without AM and PM."""
    if not pa.types.is_string(column.type) and not pa.types.is_large_string(column.type):
        return
    if pc.all(pc.match_substring_regex(column, _SERIAL_DAY)).as_py() and pc.max(pc.utf8_length(column)).as_py() > 12:
        raise InputError(f"column {name!r} holds a spreadsheet's numbers for dates; save it as 2024-01-31 12:00:00")
    hours = pc.struct_field(pc.extract_regex(column, _HOUR), "hour").drop_null().cast(pa.int8()).to_numpy()
    is_explicit = pc.any(pc.match_substring_regex(column, rf"{_ZONE}|[ap]\.?m\b")).as_py()
    if not len(hours) or is_explicit or hours.min() < 1 or hours.max() > 12:
        return
    steps_s = np.diff(to_unix_seconds(column, name))
    if len(jumps := np.flatnonzero((steps_s < -_NOON_STEP_S) & (steps_s > -DAY_S / 2))):
        before, after = column[int(jumps[0])].as_py(), column[int(jumps[0]) + 1].as_py()
        raise InputError(
            f"column {name!r} looks like a 12-hour clock without AM or PM, as {after!r} follows {before!r};"
            " write the hours from 0 to 23, or add the time zone"
        )


def _lacks_date(text: str) -> bool:
    """What is missing would be filled in with today's date, or with the year 1."""
    date = _TIME_OF_DAY.sub(" ", text)
    numbers = re.findall(r"\d+", date)
    is_run_together = any(len(number) >= 6 for number in numbers)
    is_time = ":" in text or bool(numbers) or text.strip() in ("now", "today")
    return is_time and not is_run_together and len(numbers) + bool(_MONTH.search(date)) < 3


def _from_unix(values: Array) -> Array:
    unit = np.select([values > 1e17, values > 1e14, values > 1e11], [1e9, 1e6, 1e3], 1.0)
    return np.where(np.isfinite(values), values / unit, np.nan)


def _from_local(clock_s: Array) -> Array:
    steps, index = np.unique(np.nan_to_num(clock_s) // _OFFSET_STEP_S * _OFFSET_STEP_S, return_inverse=True)
    offsets_s = [time.mktime((*time.gmtime(step)[:8], -1)) - step for step in steps.clip(DAY_S, 2**34).tolist()]
    return np.asarray(clock_s + np.array(offsets_s)[index])


def _from_dates(dates: pd.Series, written: cells.DictionaryColumn, name: str) -> Array:
    def read(**options: object) -> Array:
        with warnings.catch_warnings(action="ignore"):  # pandas warns of the guess that is checked below.
            moments = pd.to_datetime(dates, utc=True, errors="coerce", **options)
        return np.asarray((moments - pd.Timestamp(0, tz="UTC").as_unit("s")).dt.total_seconds())

    present = dates.notna().to_numpy()
    if not np.isnan(iso := read(format="ISO8601"))[present].any():
        return iso
    readings = [read(dayfirst=False), read(dayfirst=True)]
    whole = [reading for reading in readings if not np.isnan(reading[present]).any()]
    if not whole:
        failed = min((np.isnan(reading) & present for reading in (iso, *readings)), key=np.sum)
        cause = f"column {name!r} holds times, but {dates[failed.argmax()][:60]!r} is not one like the rest"
        raise BadRowsError(cause, failed[written.index])
    if (differs := (whole[0] != whole[-1]) & present).any():
        cause = f"column {name!r}: {dates[differs.argmax()]!r} could have the day or the month first; write 2024-01-31"
        raise BadRowsError(cause, differs[written.index])
    return whole[0]
