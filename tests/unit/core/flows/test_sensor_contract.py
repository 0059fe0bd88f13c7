"""What every sensor must do. Each module in fedids/flows/sensors joins by itself, and a failure names what it lacks.

A sensor's samples are the files `samples/<its module's name>.*`. Each holds the flows of FLOWS, as that sensor writes
them. Times without a zone are in UTC.
"""

import pkgutil
import time
from importlib import import_module
from pathlib import Path

import pytest

from fedids.flows import sensors, tcp
from fedids.flows.connections import Connections
from fedids.flows.normalise import to_flows
from fedids.flows.sensors import FLOW_TABLE, SENSORS, Sensor, flow_schema_problem, missing_for_flows, recognise
from fedids.parsing.cells import normalise_text
from fedids.readers.decoder import Decoder
from fedids.readers.flow_buffer import FlowBuffer, flaws_of
from fedids.readers.flow_file import FlowFile
from fedids.readers.probing import probe
from fedids.readers.table_files import read_table
from fedids.readers.text_files import LOG_FORMATS

SAMPLES = Path(__file__).with_name("samples")
ROOT = Path(__file__).parents[4]
COMPARED_FLAGS = tcp.SYN | tcp.ACK | tcp.FIN | tcp.RST  # Zeek reports no others.

FLOWS = {
    "the TLS connection": {
        "start_s": 1706702400.5, "duration_s": 2, "protocol": "tcp", "service": "ssl", "state": "SF",
        "source": "10.0.0.1", "source_port": 40000, "destination": "10.0.0.2", "destination_port": 443,
        "packets_sent": 6, "ip_bytes_sent": 600, "flags_sent": tcp.ORDERLY,
        "packets_back": 4, "ip_bytes_back": 400, "flags_back": tcp.ORDERLY,
    },
    "the refused connection": {
        "start_s": 1706702410, "duration_s": 0.25, "protocol": "tcp", "service": "", "state": "REJ",
        "source": "10.0.0.1", "source_port": 40001, "destination": "10.0.0.3", "destination_port": 23,
        "packets_sent": 1, "ip_bytes_sent": 60, "flags_sent": tcp.SYN,
        "packets_back": 1, "ip_bytes_back": 40, "flags_back": tcp.RST,
    },
    "the DNS query": {
        "start_s": 1706702420, "duration_s": 0.125, "protocol": "udp", "service": "dns", "state": "SF",
        "source": "10.0.0.4", "source_port": 50000, "destination": "10.0.0.5", "destination_port": 53,
        "packets_sent": 1, "ip_bytes_sent": 70, "flags_sent": 0,
        "packets_back": 1, "ip_bytes_back": 130, "flags_back": 0,
    },
    "the ICMP message of type 3 and code 1": {
        "start_s": 1706702430, "duration_s": 0, "protocol": "icmp", "service": "", "state": "OTH",
        "source": "10.0.0.6", "source_port": 3, "destination": "10.0.0.1", "destination_port": 1,
        "packets_sent": 1, "ip_bytes_sent": 88, "flags_sent": 0,
        "packets_back": 0, "ip_bytes_back": 0, "flags_back": 0,
    },
}  # fmt: skip
# Beyond `column_names`, the setting of a sensor that most likely explains a wrong value.
SETTINGS = {
    "ip_bytes_sent": "link_header_bytes",
    "ip_bytes_back": "link_header_bytes",
    "flags_sent": "flag_base",
    "flags_back": "flag_base",
    "source_port": "decode_icmp",
    "destination_port": "decode_icmp",
}

MODULES = [module.name for module in pkgutil.iter_modules(sensors.__path__) if module.name != "base"]


def sensors_in(module):
    """Those that it defines, and not one that it imports to borrow its columns."""
    source = import_module(f"{sensors.__name__}.{module}")
    text = Path(source.__file__).read_text()
    return [value for name, value in vars(source).items() if isinstance(value, Sensor) and f"\n{name} = " in text]


def samples_of(module):
    return sorted(SAMPLES.glob(f"{module}.*"))


DEFINED = {sensor: module for module in MODULES for sensor in sensors_in(module)}
SAMPLED = [(sensor, sample) for sensor, module in DEFINED.items() for sample in samples_of(module)]

each_sensor = pytest.mark.parametrize("sensor", DEFINED, ids=DEFINED.values())
each_sample = pytest.mark.parametrize(("sensor", "sample"), SAMPLED, ids=[sample.name for _, sample in SAMPLED])
each_log = pytest.mark.parametrize(
    ("sensor", "sample"), [pytest.param(sensor, sample, id=sample.name) for sensor, sample in SAMPLED if sensor.is_log]
)


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def flows_in_file(path):
    return [flow for part in FlowFile(path).parts() for flow in part.connections.record.to_pylist()]


@pytest.mark.parametrize("module", MODULES)
def test_each_module_defines_one_sensor(module):
    assert len(sensors_in(module)) == 1, f"fedids/flows/sensors/{module}.py must define exactly one Sensor"


def test_each_listed_sensor_has_a_module():
    strays = [sensor.name for sensor in SENSORS if sensor not in DEFINED]
    assert not strays, f"{strays} must each be defined in a module of fedids/flows/sensors, where these tests look"


@each_sensor
def test_it_is_listed(sensor):
    assert sensor in SENSORS, f"{sensor.name} is missing from SENSORS in fedids/flows/sensors/__init__.py"
    assert SENSORS[-1] is FLOW_TABLE, "FLOW_TABLE fits many sensors' logs, so it must be the last of SENSORS"
    assert [other.name for other in SENSORS].count(sensor.name) == 1, f"two sensors are called {sensor.name}"


@each_sensor
def test_its_columns_can_give_a_flow(sensor):
    for field, names in sensor.column_names.items():
        assert isinstance(names, tuple), f"{sensor.name}'s names for {field.name} must be a tuple, such as ('name',)"
    names = [name for names in sensor.column_names.values() for name in names]
    misspelt = {name: normalise_text(name) for name in names if name != normalise_text(name)}
    assert not misspelt, (
        f"{sensor.name}'s column_names are compared with normalised names, so write them so: {misspelt}"
    )
    missing = [need.value for need in missing_for_flows(sensor, names)]
    assert not missing, f"{sensor.name}'s column_names has no field that gives: {', '.join(missing)}"


@each_sensor
def test_it_has_a_sample(sensor):
    path = (SAMPLES / DEFINED[sensor]).relative_to(ROOT)
    assert samples_of(DEFINED[sensor]), f"{sensor.name} lacks {path}.*, with this test's FLOWS as it would write them"


@each_sample
def test_its_sample_is_recognised(sensor, sample):
    columns = read_table(sample).column_names
    missing = [need.value for need in missing_for_flows(sensor, columns)]
    assert not missing, f"by {sensor.name}'s column_names, none of {columns} gives: {', '.join(missing)}"
    found = recognise(columns)
    name = found.name if found else "no sensor"
    assert found is sensor, f"{sample.name} is taken for {name}'s; {sensor.name} must come before that in SENSORS"


@each_sample
def test_its_sample_gives_the_reference_flows(sensor, sample):
    flows = flows_in_file(sample)
    assert len(flows) == len(FLOWS), (
        f"{sample.name} gives {len(flows)} flows, not {len(FLOWS)}; see its sensor's may_be_one_way and find_non_flows"
    )
    wrong = []
    for (description, reference), flow in zip(FLOWS.items(), flows, strict=True):
        flow["flags_sent"] &= COMPARED_FLAGS
        flow["flags_back"] &= COMPARED_FLAGS
        for column, expected in reference.items():
            if flow[column] != expected:
                hint = f" (see {SETTINGS[column]})" if column in SETTINGS else ""
                wrong.append(f"{description} has {column} {flow[column]!r}, not {expected!r}{hint}")
    assert not wrong, f"by {sensor.name}'s column_names and settings, " + "; ".join(wrong)


@each_sample
def test_it_gives_the_same_flows_live(sensor, sample):
    decoder = Decoder(flow_schema_problem, rows_are_lines=True)
    buffer = FlowBuffer()
    for line in sample.read_bytes().splitlines(keepends=True):
        buffer.add(decoder.feed(line))
    batches = buffer.take()
    rejected = [line for batch in batches for line in batch.rejected]
    assert not rejected, f"a live detector would reject these of {sensor.name}'s lines: {rejected}"

    tables = [batch.table for batch in batches if len(batch.table)]
    repaired = [Connections.from_flows(to_flows(table), flaws_of(table), table.column_names) for table in tables]
    flows = [flow for connections in repaired for flow in connections.record.to_pylist()]
    assert flows == flows_in_file(sample), f"{sensor.name}'s flows depend on how its lines are cut into blocks"


@each_log
def test_it_is_read_as_a_log(sensor, sample, tmp_path):
    found = probe(sample)
    assert found.is_log, f"{sample.name} would be passed over in a folder of logs"
    assert found.format in LOG_FORMATS, f"{sample.name} is read as {found.format!r}; see {sensor.name}'s output"

    *lines, last = sample.read_bytes().splitlines(keepends=True)
    torn = tmp_path / sample.name
    torn.write_bytes(b"".join([*lines, last[:20] + b"\n", last]))
    assert flows_in_file(torn) == flows_in_file(sample), f"a torn line changes {sensor.name}'s other flows"


@pytest.mark.parametrize("sensor", [sensor for sensor in DEFINED if sensor.is_log], ids=DEFINED.get)
def test_it_is_documented(sensor):
    lines = (ROOT / "docs/input.md").read_text().splitlines()
    first_cells = [line.split("|")[1] for line in lines if line.startswith("|")]
    assert any(sensor.name in cell for cell in first_cells), f"docs/input.md's table of sensors lacks {sensor.name}"
