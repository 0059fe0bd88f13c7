"""Labels as sites have them, and a month of logs."""

import gzip
import json

import numpy as np
import pytest

from detector_rig import split_log
from fedids import InputError
from fedids.features.schema import WINDOW
from fedids.records import Choices, loading
from fedids.records.loading import read_records
from fedids_sim.synthetic.traffic import generate

HEADER = "#fields\tts\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tproto\tduration\torig_pkts\torig_ip_bytes\n"
NOON = 1706702400  # 2024-01-31 12:00 UTC
FLOWS = [
    (0, "10.0.0.1", "10.0.0.9"),
    (60, "10.0.0.2", "10.0.0.1"),
    (60, "10.0.0.2", "10.0.0.9"),
    (90_000, "::1", "::2"),
]


@pytest.fixture
def log(tmp_path):
    lines = [f"{NOON + at}\t{source}\t5000\t{peer}\t80\ttcp\t10\t1\t60\n" for at, source, peer in FLOWS]
    (tmp_path / "conn.log").write_text(HEADER + "".join(lines))
    return tmp_path / "conn.log"


def classes(path, **choices):
    labels = read_records(path, Choices(**choices), needs_labels=True).labels
    return [labels.distinct[at].spelling if at >= 0 else None for at in labels.index]


@pytest.mark.parametrize(
    "text",
    [
        "host,from,to,class\n10.0.0.1,2024-01-31T11:00Z,2024-01-31T12:30Z,Worm\n",
        "\ufeffIncidents, January\r\n\r\nHost;Start;End;Class\r\n10.0.0.0/31 ;30.01.2024;31.01.2024;Worm\r\n;;;\r\n",
        f"CLASS\tIP\tFROM\tTO\nWorm\t10.0.0.1\t{NOON}\t{NOON + 60}\n",
    ],
)
def test_a_list_of_incidents(log, text):
    (incidents := log.with_name("incidents.csv")).write_bytes(text.encode())
    assert classes(log, incidents=incidents) == ["Worm", "Worm", "benign", "benign"]
    assert classes(log, incidents=incidents, unlabelled=True) == ["Worm", "Worm", None, None]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("10.0.0.1,01/02/2024,03/02/2024,x", "day or the month first"),
        ("10.0.0.1,2024-02-01,2024-01-20,x", "not before it"),
        ("10.0.0.1,2023-01-01,2023-01-02,x", "check its hosts and its time zone"),
        ("10.0.0.1,45322,45323,x", "a spreadsheet's number"),
        ("10.0.0.1-10.0.0.5,2024-01-01,2024-02-02,x", "is no address"),
    ],
)
def test_a_list_that_could_mislabel_is_refused(log, row, cause):
    (incidents := log.with_name("incidents.csv")).write_text(f"host,from,to,class\n{row}\n")
    with pytest.raises(InputError, match=cause):
        classes(log, incidents=incidents)


def test_suricatas_alerts_label_another_sensors_flows(log):
    def alert(time, source, peer, category, ports=(5000, 80), signature="ET X"):
        ends = {"src_ip": source, "dest_ip": peer, "src_port": ports[0], "dest_port": ports[1]}
        return {
            "timestamp": time,
            "event_type": "alert",
            **ends,
            "alert": {"category": category, "signature": signature},
        }

    events = [
        alert("2024-01-31T13:00:05.0+0100", "10.0.0.9", "10.0.0.1", "Trojan", ports=(80, 5000)),
        alert("2024-01-31T12:01:05.0+0000", "10.0.0.2", "10.0.0.1", "Not Suspicious Traffic"),
        alert("2024-01-31T12:01:05.0+0000", "10.0.0.2", "10.0.0.1", "Attack traffic", signature="FEDIDS scan"),
        alert("2024-01-31T12:05:00.0+0000", "10.0.0.2", "10.0.0.9", "Too late"),
        alert("2024-02-01T13:00:01.0+0000", "0:0:0:0:0:0:0:1", "0:0:0:0:0:0:0:2", ""),
    ]
    (eve := log.with_name("eve.json")).write_text("".join(json.dumps(event) + "\n" for event in events))
    assert classes(log, alerts=[eve]) == ["Trojan", "benign", "benign", "attack"]


def test_a_log_without_labels_needs_to_be_declared(log):
    with pytest.raises(InputError, match="--unlabelled"):
        classes(log)
    assert read_records(log, Choices(unlabelled=True), needs_labels=True).is_unlabelled.all()


def test_a_folder_is_a_rolling_window(tmp_path):
    for days in (0, 10, 29, 31, 400):
        line = f"{NOON - days * 86_400}\ta\t1\tb\t80\ttcp\t{days}\t1\t60\n"
        (tmp_path / f"conn.{days}.log.gz").write_bytes(gzip.compress((HEADER + line).encode()))
    (tmp_path / "dns.log").write_text("#fields\tts\tquery\n1\texample.org\n")
    records = read_records(tmp_path, Choices(unlabelled=True))
    assert records.inputs.columns["duration_s"].to_pylist() == [29, 10, 0]
    assert "2 logs begin over 30 days before the newest" in records.notes[0]


def test_sampling_keeps_rare_classes_whole_and_every_row_its_true_past(tmp_path, monkeypatch):
    generate(log := tmp_path / "conn.log", 60_000, 1)
    header, lines = split_log(log)
    log.write_text(
        header
        + "".join(
            line.replace("Benign\t-", "Malicious\trare") if at % 600 == 0 else line for at, line in enumerate(lines)
        )
    )
    whole = read_records(log, Choices())
    monkeypatch.setattr(loading, "rows_within", lambda memory_mb: 12_000)
    sample = read_records(log, Choices())

    def rows_by_class(records):
        return {label.spelling: (records.labels.index == at).sum() for at, label in enumerate(records.labels.distinct)}

    def pasts(records):
        found, times_s = {}, records.inputs.times_s
        for host in np.unique(records.inputs.hosts):
            rows = np.flatnonzero(records.inputs.hosts == host)
            labelled = np.flatnonzero(records.labels.index[rows] >= 0)
            found |= {times_s[rows[at]]: tuple(times_s[rows[max(0, at - WINDOW + 1) : at]]) for at in labelled}
        return found

    before, after = rows_by_class(whole), rows_by_class(sample)
    assert 9_000 < len(sample) <= 12_000
    assert (after["rare"], after["exfiltration"]) == (before["rare"], before["exfiltration"])
    assert after["flood"] < after["Benign"] < before["Benign"] / 5
    true_pasts = pasts(whole)
    assert np.mean([past == true_pasts[time_s] for time_s, past in pasts(sample).items()]) > 0.98
