"""Leaks are found by what columns do. Every column here has a name that gives nothing away."""

import numpy as np
import pandas as pd
import pytest

from fedids.records import Choices
from fedids.records.loading import read_records
from fedids_server.stages.schema.discovery import discover_schema
from samples import in_the_clear, meters, sites_of

ROWS = 1200
RANDOM = np.random.default_rng(2)
ROW = np.arange(ROWS)
LABEL = np.array(["Normal", "Flood", "Normal", "Spoof", "Normal", "Normal"]).repeat(ROWS // 6)
FLOOD, SPOOF, BENIGN = LABEL == "Flood", LABEL == "Spoof", LABEL == "Normal"
TABLE = meters(ROWS).assign(Label=LABEL)
NETFLOW = pd.DataFrame(
    {name: RANDOM.integers(1, 900, ROWS) for name in ("L7_PROTO", "IN_BYTES", "IN_PKTS", "FLOW_DURATION_MILLISECONDS")}
).assign(Label=(~BENIGN).astype(int), Attack=np.where(BENIGN, "Benign", LABEL))
IN_CAPTURE = np.concatenate([np.arange(1, rows + 1) for rows in (90, 210, 40, 460, 150, 250)])

COUNTER = "a counter or a clock: it follows the order of the rows"
IDENTIFIER = "an identifier: random numbers, like checksums or source ports"
RESTATES, TOGETHER = "restates the label", "restates the label, together with other columns"

LEAKS = {
    "a counter that restarts": ({"x": IN_CAPTURE}, COUNTER),
    "an offset in the file": ({"x": 24 + 104 * IN_CAPTURE + RANDOM.integers(0, 60, ROWS)}, COUNTER),
    "seconds since the start": ({"x": np.cumsum(RANDOM.exponential(1, ROWS)).round(3)}, COUNTER),
    "the latest first": ({"x": 46_000.5 - ROW / 86_400}, COUNTER),
    "interleaved streams": ({"x": np.maximum(ROW // 4 - RANDOM.integers(0, 9, ROWS), 0)}, COUNTER),
    "a stream of some packets": ({"x": np.where(RANDOM.random(ROWS) < 0.3, ROW, 0)}, COUNTER),
    "a checksum of one attack's packets": ({"x": FLOOD * RANDOM.integers(0, 2**16, ROWS)}, IDENTIFIER),
    "the number of the capture": ({"x": 1 + ROW // 70}, COUNTER),
    "milliseconds": ({"x": 1_710_000_000_000 + RANDOM.integers(0, 10**7, ROWS)}, "times"),
    "a time or zero": ({"x": (1.7e9 + RANDOM.random(ROWS) * 1e5) * (ROW % 2)}, "times"),
    "a time as digits": ({"x": 20240314000000 + RANDOM.integers(0, 235959, ROWS)}, "times"),
    "an address": ({"x": 0xC0A80100 + np.where(FLOOD, 66, RANDOM.integers(2, 9, ROWS))}, "addresses as numbers"),
    "a checksum": ({"x": RANDOM.integers(0, 2**16, ROWS) * (ROW % 2)}, IDENTIFIER),
    "a sequence number": ({"x": np.where(FLOOD, 7, RANDOM.integers(0, 2**32, ROWS))}, IDENTIFIER),
    "a source port": ({"x": RANDOM.integers(32_768, 61_000, ROWS)}, IDENTIFIER),
    "a label": ({"x": np.where(BENIGN, "---", LABEL)}, RESTATES),
    "the protocol of the attack": ({"x": np.where(BENIGN, "-", np.where(FLOOD, "udp", "tcp"))}, RESTATES),
    "flags": ({"x": FLOOD * 1, "y": SPOOF & (ROW % 2 > 0), "z": SPOOF & (ROW % 4 < 3)}, TOGETHER),
    "words": ({"x": np.where(FLOOD, "burst", ""), "y": np.where(SPOOF, "yes", "no")}, TOGETHER),
    "flags that fall": ({"x": np.where(FLOOD, -1, 1), "y": ~SPOOF * 1}, TOGETHER),
    "one class": ({"is_flood": FLOOD * 1}, "restates one class"),
}
FEATURES = {
    "a tank that fills slowly": {"x": np.interp(ROW % 100, [0, 85, 100], [20, 90, 20])},
    "a random walk": {"x": 50 + np.cumsum(RANDOM.normal(0, 1, ROWS))},
    "a count that climbs in a flood": {"x": np.cumsum(FLOOD) * FLOOD},
    "a count that climbs in each attack": {"x": np.maximum(ROW % 100 - 10, 0) * ~BENIGN},
    "a window that fills": {"x": np.minimum(ROW + 1, 100)},
    "a sorted measurement": {"x": np.sort(RANDOM.lognormal(3, 1, ROWS)).round(2)},
    "the ports of a scan": {"x": np.where(FLOOD, RANDOM.integers(1, 2**16, ROWS), RANDOM.choice([53, 502], ROWS))},
    "counts of failures": {"x": FLOOD * RANDOM.integers(1, 9, ROWS), "y": SPOOF * RANDOM.integers(1, 5, ROWS)},
    "a protocol and a state": {"x": np.where(FLOOD, "udp", "tcp"), "y": np.where(SPOOF, "REJ", "SF")},
    "a protocol that only attacks use": {"x": np.where(BENIGN, "tcp", "udp")},
    "two rates": {"x": np.where(BENIGN, 0.02, 0.98), "y": np.where(BENIGN, 0.5, 0.06)},
    "flags that overlap": {"x": FLOOD * 1, "y": FLOOD & (ROW % 20 > 0), "z": SPOOF & (ROW % 2 > 0)},
    "flags that benign rows have too": {"x": FLOOD | (ROW % 9 == 0), "y": SPOOF | (ROW % 11 == 0)},
}  # fmt: skip


def discovered(folder, table, sites=3, **choices):
    return in_the_clear(discover_schema(), sites_of(folder, [table[site::sites] for site in range(sites)], **choices))


@pytest.mark.parametrize("table", [TABLE, NETFLOW], ids=["unknown", "recognised"])
@pytest.mark.parametrize("case", LEAKS)
def test_a_leak_is_left_out_with_its_reason(tmp_path, table, case):
    columns, reason = LEAKS[case]
    assert discovered(tmp_path, table.assign(**columns)).left_out == dict.fromkeys(columns, reason)


@pytest.mark.parametrize("case", FEATURES)
def test_a_strong_feature_stays(tmp_path, case):
    assert discovered(tmp_path, TABLE.assign(**FEATURES[case]), sites=1).left_out == {}


def test_flags_are_found_where_each_site_has_one_of_the_attacks(tmp_path):
    random = np.random.default_rng(0)
    table = TABLE.assign(x=FLOOD, y=SPOOF, z=FLOOD * random.integers(1, 9, ROWS))
    found = in_the_clear(discover_schema(), sites_of(tmp_path, [table[:400], table[400:800], table[800:]]))
    assert found.left_out == dict.fromkeys("xy", TOGETHER)


def test_a_counter_that_only_one_attack_has_is_found(tmp_path):
    table = meters(ROWS)
    assert discovered(tmp_path, table.assign(x=3 * ROW * (table["Label"] == "Flood"))).left_out == {"x": COUNTER}


def test_a_site_with_only_a_flood_does_not_take_its_count_for_a_counter(tmp_path):
    table = TABLE.assign(**FEATURES["a count that climbs in a flood"])
    assert in_the_clear(discover_schema(), sites_of(tmp_path, [table[FLOOD], table[~FLOOD]])).left_out == {}


def test_a_column_that_could_be_either_is_used_and_named(tmp_path):
    found = discovered(tmp_path, TABLE.assign(x=FLOOD))
    assert found.left_out == {}
    assert "'x' (50%)" in found.notes()[0]


def test_measurements_that_all_separate_perfectly_are_named(tmp_path):
    assert discovered(tmp_path, TABLE.assign(**FEATURES["two rates"])).suspects == {"x": 1, "y": 1}


def test_keep_overrides_each_test(tmp_path):
    random = np.random.default_rng(0)
    table = TABLE.assign(x=FLOOD, y=SPOOF, z=IN_CAPTURE, w=random.integers(0, 2**16, ROWS))
    assert discovered(tmp_path, table, keep=list("xyzw")).left_out == {}


def test_a_recognised_datasets_own_feature_may_be_perfect(tmp_path):
    assert discovered(tmp_path, NETFLOW.assign(L7_PROTO=np.where(BENIGN, 7, 92))).left_out == {}


def test_a_column_of_few_values_is_not_said_to_have_too_many(tmp_path):
    nearly_empty = np.where(ROW % 200 == 0, np.where(ROW % 400 == 0, "GET", "POST"), "-")
    assert discovered(tmp_path, TABLE.assign(x=nearly_empty), sites=1).left_out == {"x": "too few rows with each value"}


def test_names_tell_what_a_shuffled_table_hides(tmp_path):
    unfit = [
        "Seq",
        "tcp.ack_raw",
        "udp.stream",
        "Src Pt",
        "attack_P1",
        "attackID",
        "difficulty",
        "FLOW_END_MILLISECONDS",
    ]
    fit = ["level", "bad_checksum", "ack_count", "clock_offset", "dns_label_count", "flow_duration_milliseconds"]
    meters(50).assign(**dict.fromkeys(unfit + fit, 1)).to_csv(tmp_path / "rows.csv", index=False)
    assert set(read_records(tmp_path / "rows.csv", Choices()).left_out) == {"label", *map(str.lower, unfit)}


@pytest.mark.parametrize("name", ["level", "anything"])
def test_nsl_kdds_last_column_is_left_out_under_any_name(tmp_path, name):
    random = np.random.default_rng(0)
    names = [*(f"f{number}" for number in range(40)), "dst_host_srv_rerror_rate"]
    table = pd.DataFrame(random.random((50, 41)), columns=names).assign(label="normal", **{name: 21})
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert set(read_records(tmp_path / "rows.csv", Choices()).left_out) == {"label", name}
