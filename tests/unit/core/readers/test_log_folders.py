"""A folder's flows are each read once, and what is passed over is named."""

import gzip

import pyarrow as pa
import pytest

from fedids import InputError
from fedids.readers import probing
from fedids.records import Choices
from fedids.records.loading import read_records
from flow_logs import as_json, as_tabs, connections

ROWS = connections(60)


def read(folder):
    records = read_records(folder, Choices())
    return list(records.inputs.times_s), " ".join(records.notes)


def times_of(rows):
    return [row["ts"] for row in rows]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("long.log", as_tabs(ROWS[5:9], "conn_long")),
        ("long.json", as_json(row | {"_path": "conn_long"} for row in ROWS[5:9])),
        ("conn_long.log", as_json(ROWS[5:9])),
        ("conn.json", as_json(ROWS)),
        ("conn.log.bak", as_tabs(ROWS[:40])),
    ],
    ids=lambda value: value[:13],
)
def test_other_logs_and_copies_are_passed_over(tmp_path, name, text):
    (tmp_path / "conn.log").write_text(as_tabs(ROWS))
    (tmp_path / name).write_text(text)
    times_s, notes = read(tmp_path)
    assert times_s == times_of(ROWS)
    assert "Passed over 'conn.log'" in notes if name == "conn.json" else f"Passed over {name!r}" in notes


def test_logs_that_only_begin_alike_are_both_read(tmp_path):
    (tmp_path / "a.log").write_text(as_tabs(ROWS[:30]))
    (tmp_path / "b.log").write_text(as_tabs([ROWS[0], *ROWS[30:]]))
    assert len(read(tmp_path)[0]) == 61


def test_a_log_that_a_filter_has_split_by_direction_is_read_whole(tmp_path):
    (tmp_path / "conn-local.log").write_text(as_tabs(ROWS[:30], "conn-local"))
    (tmp_path / "conn-remote.log").write_text(as_tabs(ROWS[30:], "conn-remote"))
    assert read(tmp_path)[0] == times_of(ROWS)


def test_another_log_is_refused_by_its_path(tmp_path):
    (tmp_path / "conn.log").write_text(as_tabs(ROWS, "conn_long"))
    with pytest.raises(InputError, match="Zeek's 'conn_long' log"):
        read(tmp_path / "conn.log")


def test_every_form_of_a_log_has_the_same_first_flow(tmp_path):
    texts = [as_tabs(ROWS[:3]), as_json(ROWS), as_tabs(ROWS[1:])]
    for at, text in enumerate(texts):
        (tmp_path / str(at)).write_text(text)
    first, same, other = (probing.probe(tmp_path / str(at)).first_flow for at in range(3))
    assert first == same != other


def test_packed_logs_are_read_and_a_broken_one_is_named(tmp_path):
    (tmp_path / "conn.08.log.gz").write_bytes(gzip.compress(as_tabs(ROWS[:30]).encode()))
    (tmp_path / "conn.09.log.zst").write_bytes(pa.compress(as_tabs(ROWS[30:]).encode(), "zstd", asbytes=True))
    (tmp_path / "conn.10.log.xz").write_bytes(b"no packing of any kind")
    times_s, notes = read(tmp_path)
    assert times_s == times_of(ROWS)
    assert "'conn.10.log.xz': it is cut off or damaged" in notes


def test_a_log_that_is_being_packed_does_not_stop_a_training(tmp_path):
    rows = connections(3000)
    (tmp_path / "conn.log").write_text(as_tabs(rows))
    (tmp_path / "conn.log.gz").write_bytes(gzip.compress(as_tabs(rows).encode())[:-2000])
    assert read(tmp_path)[0] == times_of(rows)
    (tmp_path / "conn.log").write_text(as_tabs([row | {"ts": row["ts"] - 1000} for row in ROWS]))
    assert "still being written" in read(tmp_path)[1]


def test_long_connections_and_a_wrong_clock_push_no_log_out_of_the_month(tmp_path):
    year_s = 365 * 86400
    (tmp_path / "a.log").write_text(as_tabs(ROWS[:20]))
    (tmp_path / "b.log").write_text(
        as_tabs([row | {"ts": row["ts"] - year_s, "duration": year_s} for row in ROWS[20:40]])
    )
    (tmp_path / "c.log").write_text(as_tabs([row | {"ts": row["ts"] + 90 * year_s} for row in ROWS[40:]]))
    assert len(read(tmp_path)[0]) == 60
