"""Reading changes no cell that is not a number, and ties each score to its row."""

import gzip
import io
import random
import sqlite3
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedids import InputError
from fedids.model import Stream
from fedids.parsing import cells, times
from fedids.parsing.addresses import Hosts
from fedids.readers import table_files
from fedids.readers.decoder import Decoder
from fedids.readers.small_tables import read_list
from fedids.readers.table_files import read_table
from fedids.records import Choices
from fedids.records.loading import read_records
from samples import meters

NO_NUMBERS = {
    "addresses": ["192.168.100.147", "172.217.169.110", "10.100.200.250"],
    "sparse addresses": ["0", "0", "192.168.100.147"],
    "lists of ports": ["80,443", "22,80,443", "21,22,23"],
    "versions": ["1.100.200", "2.4.1", "1.0.2"],
    "dates": ["31.01.2024", "01.02.2024", "1.2.2024"],
    "names": ["bay 1,2", "1,5", "tcp"],
}


def written(folder, text):
    (folder / "t.csv").write_text(text)
    return folder / "t.csv"


@pytest.mark.parametrize("kind", NO_NUMBERS)
@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), ("\t", "."), (";", ","), (",", ",")])
def test_only_numbers_are_rewritten(tmp_path, kind, separator, decimal):
    table = pd.DataFrame({"other": NO_NUMBERS[kind], "seconds": [1.25, 0.125, 10.5]})
    read = read_table(written(tmp_path, table.to_csv(index=False, sep=separator, decimal=decimal, float_format="%.3f")))
    assert read["other"].to_pylist() == NO_NUMBERS[kind]
    assert list(cells.numbers(read["seconds"], "seconds")) == [1.25, 0.125, 10.5]


@given(
    st.lists(st.ip_addresses(v=4).map(str) | st.just("192.168.100.147"), min_size=1, max_size=9), st.sampled_from(",\t")
)
def test_addresses_are_no_sign_of_decimal_commas(tmp_path_factory, addresses, separator):
    text = f"host{separator}seconds\n" + "".join(f"{address}{separator}1.250\n" for address in addresses)
    read = read_table(written(tmp_path_factory.getbasetemp(), text))
    assert read.to_pydict() == {"host": addresses, "seconds": ["1.250"] * len(addresses)}


@given(st.lists(st.sampled_from(["1.250", "1,5", "1.234,5", "192.168.100.147", "1 000", "7"]), min_size=1, max_size=8))
def test_live_cells_stay_as_they_are_whatever_came_before(values):
    decoder = Decoder(rows_are_lines=True)
    pieces = [b"a;b\n", *(f"{value};1\n".encode() for value in values)]
    assert [batch.table["a"][0].as_py() for piece in pieces for batch in decoder.feed(piece)] == values


def test_a_large_number_may_look_like_an_address(tmp_path):
    read = read_table(written(tmp_path, "bytes;load\n1.200.100.050;0,5\n1.900.700.300;1\n2.000.500.000;1\n"))
    assert read["bytes"].to_pylist() == ["1200100050", "1900700300", "2000500000"]


def test_the_decimal_mark_is_settled_once_by_the_first_rows_that_show_it(tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "BLOCK_BYTES", 40)
    read = read_table(written(tmp_path, "a;b\n" + "1;2\n" * 300 + "1,5;2\n" + "1;2\n" * 30 + "1.250;2\n"))
    assert (read["a"][300].as_py(), read["a"][-1].as_py()) == ("1.5", "1250")


@pytest.mark.parametrize("text", ["a;b\n1.234;5\n987;6\n", 'a,b\n1.250,"1,2"\n', "a;b;c\n0.5;0,5;1,234\n"])
def test_an_unclear_mark_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="decimals or thousands"):
        read_table(written(tmp_path, text))


@pytest.mark.parametrize(
    "foot",
    [
        "Total,{packets},{volts},,,",
        ",,,,,\nGrand Total:,,,,,\nAverage,20,230,0.5,,",
        ",{packets},{volts},,,TOTAL",
        ",{packets},{volts},,,",
        "Razem,{packets},{volts},,,",
        "\nExported on 31 January,,,,,",
    ],
)
def test_the_foot_of_a_spreadsheet_is_not_scored(tmp_path, table_run, foot):
    table = meters(50)
    text = table.to_csv(index=False) + foot.format(packets=table["Packets"].sum(), volts=table["Volts"].sum()) + "\n"
    pd.testing.assert_frame_equal(table_run.model.score(written(tmp_path, text)), table_run.model.score(table))
    records = read_records(tmp_path / "t.csv", Choices())
    assert len(records) == 50
    assert "as they are totals" in records.notes[0]


def test_a_category_called_total_is_a_record(tmp_path):
    text = "phase,volts,amps\n" + "L1,230,2\nL2,231,3\ntotal,230,5\n" * 2 + "L1,229,1\ntotal,230,\n"
    assert len(read_table(written(tmp_path, text))) == 8


def test_a_skipped_row_keeps_its_place_in_the_scores(run, flow_model, flow_files, caplog):
    lines = flow_files[1].read_text().splitlines(keepends=True)[:400]
    rows = [at for at, line in enumerate(lines) if not line.startswith("#")]
    Path("clean.log").write_text("".join(lines[: rows[100]] + lines[rows[101] :]))
    lines[rows[100]] = lines[rows[100]][:30] + "\n"
    Path("torn.log").write_text("".join(lines))
    run(f"score {flow_model} clean.log --out clean.csv")
    run(f"score {flow_model} torn.log --out torn.csv")
    assert "1 torn lines" in caplog.text
    clean = Path("clean.csv").read_text().splitlines()
    assert clean[0] == "prediction,score,alert"
    assert Path("torn.csv").read_text().splitlines() == [*clean[:101], ",,false", *clean[101:]]
    run(f"score {flow_model} torn.log --out lines.csv --lines")
    assert list(pd.read_csv("lines.csv")["line"]) == [at + 1 for at in rows]


def test_a_subtotal_keeps_its_place_too(tmp_path, table_run):
    lines = meters(20).to_csv(index=False).splitlines()
    scores = table_run.model.score(written(tmp_path, "\n".join([*lines[:6], "North Total,9,9,,,", *lines[6:]])))
    assert list(np.flatnonzero(scores["score"].isna())) == [5]
    assert list(scores["score"].dropna()) == list(table_run.model.score(meters(20))["score"])


@given(seed=st.integers(0, 10**6), end=st.sampled_from(["\n", "\r\n", "\r"]), block_bytes=st.sampled_from([60, 10**6]))
def test_each_row_knows_its_line(tmp_path_factory, seed, end, block_bytes):
    chance, lines = random.Random(seed), ["Export", "", "line,remark,more", "4,a,b", "5,a,b"]
    while len(lines) < 30:
        at = len(lines) + 1
        lines += chance.choice(
            [[f"{at},a,b"], [f'{at},"two', 'lines",b'], [""], [",,"], ["line,remark,more"] * ("\n" in end)]
        )
    path = tmp_path_factory.getbasetemp() / "lines.csv"
    path.write_bytes(end.join(lines).encode())
    for batch in table_files.read_batches(path, block_bytes=block_bytes):
        assert list(batch.lines) == list(map(int, batch.table["line"].to_pylist()))


def test_a_list_is_read_as_it_was_typed(tmp_path):
    text = 'host,port,note\n192.168.100.147,"80,443",Total\n-,1.250,\nTotal,,\n'
    columns = read_list(written(tmp_path, text), {"host": "host", "port": "port"})
    assert columns["host"].to_pylist() == ["192.168.100.147", "-", "Total"]
    assert columns["port"].to_pylist() == ["80,443", "1.250", None]


@pytest.mark.parametrize(
    "host", ["-", "n/a", "10.0.0.*", "10.0.0.1-9", "10.0.0.1:80", "10.0.0.1 10.0.0.2", "010.0.0.1", "10.0.0", "fe80::g"]
)
def test_what_is_meant_as_an_address_must_be_one(host):
    with pytest.raises(InputError, match="is no address"):
        Hosts(host)


@pytest.mark.parametrize(
    "text", ["31 March", "31/03", "March 2024", "12:00:00.5", "01/31.12:00:00", "Jan 31 12:00", "now"]
)
def test_a_time_without_its_whole_date_is_refused(text):
    with pytest.raises(InputError, match="lacks its day, month or year"):
        times.parse_user_times(pa.chunked_array([[text]]), "until")


@pytest.mark.parametrize("hours", [[9, 12, 1, 3], [8, 11, 2, 4]])
def test_a_12_hour_clock_needs_its_am_and_pm(tmp_path, hours):
    def order(suffixes):
        rows = [
            f"14/3/2024 {hour}:30{suffix},{at},x" for at, (hour, suffix) in enumerate(zip(hours, suffixes, strict=True))
        ]
        records = read_records(written(tmp_path, "\n".join(["at,n,label", *rows, ""])), Choices(time="at"))
        return records.inputs.columns["n"].to_pylist()

    with pytest.raises(InputError, match="12-hour clock"):
        order([""] * 4)
    assert order([" AM", " PM" if hours[1] == 12 else " AM", " PM", " PM"]) == ["0", "1", "2", "3"]


def test_a_spreadsheets_numbers_for_dates_are_no_seconds(tmp_path):
    with pytest.raises(InputError, match="numbers for dates"):
        read_records(written(tmp_path, "at,n,label\n45301.5208333333,1,x\n45301.5625,2,x\n"), Choices(time="at"))


def test_a_stream_takes_what_a_model_takes(flow_run, flow_files):
    frame = read_table(flow_files[1]).slice(0, 300).to_pandas().rename(columns=str.upper)
    stream = Stream(flow_run.model)
    scores = pd.concat([stream.score(frame[:100]), stream.score(frame[100:])])
    pd.testing.assert_frame_equal(scores, flow_run.model.score(frame), atol=1e-5)
    with pytest.raises(InputError, match="not a list"):
        stream.score([1])


def workbook(first):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in (first, "xl/workbook.xml"):
            archive.writestr(name, "<x/>")
    return content.getvalue()


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE t (a)")
    return connection.serialize()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.pcap", b"\xd4\xc3\xb2\xa1\2\0\4\0" + bytes(16), "packet capture"),
        ("t.pcapng", b"\n\r\r\n\x1c\0\0\0\x4d\x3c\x2b\x1a" + bytes(16), "packet capture"),
        ("t.pcap.gz", gzip.compress(b"\xa1\xb2\x3c\x4d" + bytes(20)), "packet capture"),
        ("t.xlsx", workbook("[Content_Types].xml"), "workbook"),
        ("t.zip", workbook("other.xml"), "workbook"),
        ("t.log", pa.compress(b"a,b\n1,2\n", "zstd", asbytes=True), "compressed with zstd"),
        ("t.db", database(), "SQLite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_kind_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / name)
