"""The LSTM is shown everything but the summaries that fedids computes, whatever a user's columns are called."""

import numpy as np
import pytest
import torch

from fedids.features.schema import WINDOW
from fedids_networks import build
from fedids_protocol.settings import Member
from fedids_server.stages.schema.discovery import discover_schema
from samples import in_the_clear, meters, sites_of


@pytest.fixture(scope="module")
def global_schema(tmp_path_factory):
    random = np.random.default_rng(0)
    table = meters(600).rename(columns={"Volts": "recent_volts", "Load": "recent_same_peer"})
    table = table.assign(time=1.7e9 + random.exponential(5, 600).cumsum(), meter=random.choice(list("abc"), 600))
    sites = sites_of(tmp_path_factory.mktemp("table"), [table], time="time", entity="meter")
    return in_the_clear(discover_schema(), sites).global_schema


def test_only_the_computed_summaries_leave_the_lstm_unmoved(global_schema):
    schema = global_schema.feature_schema
    lstm = build("lstm", Member(), schema, 3, global_schema.history_summaries)
    blank = torch.zeros(1, WINDOW, lstm.inputs)
    ignored = set()
    for position, name in enumerate(schema.names):
        changed = blank + torch.from_numpy(schema.input_columns == position)
        if torch.equal(lstm(changed), lstm(blank)):
            ignored.add(name)
    assert {"recent_volts", "recent_same_peer", "host_gap_s"} <= set(schema.names)
    assert ignored == {"recent_4_span_s", "recent_16_span_s"}
