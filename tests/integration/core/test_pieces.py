"""An input gives the same records whether it comes whole, line by line or in random pieces."""

import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedids.flows.connections import Connections
from fedids.flows.normalise import to_flows
from fedids.flows.sensors import flow_schema_problem
from fedids.readers import flow_buffer
from fedids.readers.decoder import Decoder
from fedids.readers.flow_buffer import FlowBuffer, flaws_of
from flow_logs import as_argus, as_csv, as_goflow2, as_json, as_tabs, connections, one_way

EVE_DNS = {"timestamp": "2024-01-31T12:00:00.0+0000", "event_type": "dns", "flow_id": 1}
FORMS = {
    "Zeek": lambda rows: as_tabs(rows[:5]) + as_tabs(rows[:3], "conn_long") + as_tabs(rows[5:]),
    "Zeek JSON": lambda rows: (
        "# ts, id.orig_h, and more\n" + as_json([*rows[:5], rows[0] | {"_path": "conn_long"}, EVE_DNS, *rows[5:]])
    ),
    "CSV": lambda rows: (
        "Export of flows\n\n" + as_csv(rows[:5]) + "Total,,,,,,,,,,60,6000,40,4000\n" + as_csv(rows[5:])
    ),
    "nfdump": lambda rows: as_csv(one_way(rows)) + "Summary\nflows,bytes,packets,avg_bps\n1,1,1,1,1,1\n",
    "goflow2": as_goflow2,
    "Argus": lambda rows: as_csv([*as_argus(rows), as_argus(rows)[0] | {"Proto": "arp"}]),
}
COMPARED = {"start_s": "ts", "duration_s": "duration", "source": "id.orig_h", "destination": "id.resp_h"}
COMPARED |= {"ip_bytes_sent": "orig_ip_bytes", "packets_back": "resp_pkts"}


def records(pieces):
    decoder, held, batches = Decoder(flow_schema_problem, rows_are_lines=True), FlowBuffer(), []
    for piece in pieces:
        held.add(decoder.feed(piece))
        batches += held.take() if held.should_flush() else []
    tables = [batch.table for batch in (*batches, *held.take()) if len(batch.table)]
    found = [Connections.from_flows(to_flows(table), flaws_of(table), table.column_names) for table in tables]
    return [flow for part in found for flow in part.record.to_pylist()]


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), end=st.sampled_from([b"\n", b"\r\n"]))
def test_any_pieces_give_the_same_records(form, seed, end):
    chance, rows = random.Random(seed), connections(12, seed)
    lines = [line + end for line in FORMS[form](rows).encode().splitlines()]
    for odd in (b"", b"\xff torn", b"17"):
        lines.insert(chance.randrange(6, len(lines)), odd + end)
    cuts = [0, *sorted(chance.sample(range(1, len(lines)), 4)), len(lines)]
    whole = records([b"".join(lines)])
    assert [[flow[name] for name in COMPARED] for flow in whole] == [
        [row[key] for key in COMPARED.values()] for row in rows
    ]
    assert records(lines) == whole
    assert records(b"".join(lines[start:stop]) for start, stop in pairwise(cuts)) == whole


def test_only_flows_that_need_repair_are_held_and_only_until_a_pause(monkeypatch):
    def held(text):
        waiting = FlowBuffer()
        waiting.add(Decoder().feed(text.encode()))
        return waiting

    rows = connections(100)
    monkeypatch.setattr(flow_buffer, "PAUSE_S", 1e9)
    assert [held(text).is_ready() for text in (as_tabs(rows), as_tabs(rows[::-1]), as_goflow2(rows))] == [
        True,
        False,
        False,
    ]
    monkeypatch.setattr(flow_buffer, "PAUSE_S", 0)
    assert held(as_goflow2(rows)).is_ready()
