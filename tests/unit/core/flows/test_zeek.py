"""What is particular to Zeek: its other logs with conn's columns, and its history."""

import pyarrow as pa
import pytest

from fedids.flows import tcp
from fedids.flows.normalise import to_flows
from fedids.flows.sensors.zeek import REPEATING_LOGS, file_name_problem, is_conn
from flow_logs import ZEEK


@pytest.mark.parametrize("log", REPEATING_LOGS)
def test_a_log_that_repeats_conn_is_refused_both_by_its_path_and_by_its_name(log):
    assert not is_conn(log)
    assert file_name_problem(f"{log}.log")
    assert file_name_problem(f"json_streaming_{log}.1.log")


@pytest.mark.parametrize("name", ["conn.log", "conn_monday.json", "conn-2024-01-31.log", "conn_redundant.log"])
def test_a_user_may_name_a_conn_log_freely(name):
    assert file_name_problem(name) is None


def test_an_ack_that_zeek_reports_beside_a_reset_is_kept():
    (flow,) = to_flows(pa.Table.from_pylist([ZEEK | {"history": "Dar"}])).to_pylist()
    assert (flow["flags_sent"], flow["flags_back"]) == (0, tcp.ACK | tcp.RST)
