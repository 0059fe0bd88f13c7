"""The sensors whose logs are read, and recognising one by a table's columns.

To add a sensor, describe it in a module of this folder and list it in `SENSORS`. The contract test,
tests/unit/core/flows/test_sensor_contract.py, then names whatever is still missing.
"""

import re
from collections.abc import Collection
from enum import Enum
from functools import lru_cache

from fedids.flows.sensors.argus import ARGUS
from fedids.flows.sensors.base import Field, Output, Sensor
from fedids.flows.sensors.flow_table import FLOW_TABLE
from fedids.flows.sensors.nfdump import NFDUMP
from fedids.flows.sensors.suricata import SURICATA
from fedids.flows.sensors.zeek import ZEEK

__all__ = [
    "ARGUS",
    "FLOW_TABLE",
    "NO_FLOWS",
    "SENSORS",
    "SURICATA",
    "ZEEK",
    "Field",
    "Output",
    "Sensor",
    "describe_unusable_output",
    "flow_schema_problem",
    "missing_for_flows",
    "recognise",
]

# The first that fits a table is taken, so the flow table, which fits many, stays last.
SENSORS = (ZEEK, SURICATA, NFDUMP, ARGUS, FLOW_TABLE)

*_others, _last = (sensor.description for sensor in SENSORS)
NO_FLOWS = f"it holds no flows: it is not {', '.join(_others)} or {_last}"


class Need(Enum):
    """What a flow cannot do without. The value is how a message calls it."""

    SOURCE = "source address"
    DESTINATION = "destination address"
    PROTOCOL = "protocol"
    BYTES = "bytes"
    PACKETS = "packets"
    TIME = "time"
    DURATION = "duration"
    BYTES_BACK = "the replies' bytes"
    PACKETS_BACK = "the replies' packets"


# Any one of the fields meets the need.
_TO_RECOGNISE = {
    Need.SOURCE: {Field.SOURCE},
    Need.DESTINATION: {Field.DESTINATION},
    Need.PROTOCOL: {Field.PROTOCOL},
    Need.BYTES: {Field.BYTES_SENT},
    Need.PACKETS: {Field.PACKETS_SENT, Field.PACKETS},
}
_FOR_REPLIES = {
    Need.BYTES_BACK: {Field.BYTES_BACK, Field.BYTES},
    Need.PACKETS_BACK: {Field.PACKETS_BACK, Field.PACKETS},
}


def recognise(columns: Collection[str]) -> Sensor | None:
    """The sensor that writes a table with these normalised column names, if any does."""
    return _recognise(frozenset(columns))


def flow_schema_problem(columns: Collection[str]) -> str | None:
    """Why rows with these columns cannot be read as flows, or None if they can."""
    return _flow_schema_problem(frozenset(columns))


def missing_for_flows(sensor: Sensor, columns: Collection[str]) -> list[Need]:
    """What a table with these columns lacks to be read as this sensor's flows."""
    missing = _missing_to_recognise(sensor, columns)
    fields = sensor.columns(columns).keys()
    has_duration = fields & {Field.DURATION, Field.DURATION_MS} or fields >= {Field.START, Field.END}
    if not has_duration:
        if Field.START not in fields and Need.TIME not in missing:
            missing.append(Need.TIME)
        missing.append(Need.DURATION)
    if fields & {Field.PACKETS_BACK, Field.BYTES_BACK}:
        missing += [need for need, enough in _FOR_REPLIES.items() if not fields & enough]
    return missing


def describe_unusable_output(first_line: str) -> str | None:
    """If a sensor's output that begins so lacks too much to be repaired, a message on how to get a better one."""
    for sensor in SENSORS:
        for pattern, message in sensor.unusable_outputs.items():
            if re.match(pattern, first_line):
                return message
    return None


@lru_cache(64)
def _recognise(columns: frozenset[str]) -> Sensor | None:
    return next((sensor for sensor in SENSORS if not _missing_to_recognise(sensor, columns)), None)


@lru_cache(64)
def _flow_schema_problem(columns: frozenset[str]) -> str | None:
    closest = min(SENSORS, key=lambda sensor: len(_missing_to_recognise(sensor, columns)))
    missing = missing_for_flows(closest, columns)
    if not missing:
        return None
    if Need.SOURCE in missing or Need.DESTINATION in missing:
        return NO_FLOWS
    needs = " or ".join(need.value for need in missing)
    advice = f"; use `{closest.command}`" if closest.command else ""
    return f"it holds no flows: it has addresses, but no column that is known to give {needs}{advice}"


def _missing_to_recognise(sensor: Sensor, columns: Collection[str]) -> list[Need]:
    fields = sensor.columns(columns).keys()
    missing = [need for need, enough in _TO_RECOGNISE.items() if not fields & enough]
    if sensor.is_log and Field.START not in fields:
        missing.append(Need.TIME)
    return missing
