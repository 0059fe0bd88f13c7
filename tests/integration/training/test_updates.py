import numpy as np
import pandas as pd
import pytest

from fedids.model import model_file
from fedids_server.stages.incremental.state import IncrementalState
from fedids_server.stages.incremental.update import BaseModelState
from fedids_sim.runtime.federation import federate
from samples import QUICK, meters, sites_of

SETTINGS = QUICK.model_copy(update={"heads": QUICK.heads.model_copy(update={"trees": 32, "depth": 7})})


def surges(rows, seed):
    table = meters(2 * rows, seed)
    return table[table["Label"] == "Normal"][:rows].assign(Volts=lambda rows: rows["Volts"] + 12, Label="Surge")


@pytest.fixture
def tables():
    """Only the last site has seen spoofing."""
    tables = [meters(2000, seed) for seed in range(4)]
    return [*(table[table["Label"] != "Spoof"] for table in tables[:3]), tables[3]]


def train(folder, tables, earlier=None):
    kept = earlier and BaseModelState(
        earlier.model, IncrementalState.model_validate_json(earlier.incremental_state.model_dump_json())
    )
    return federate(sites_of(folder, tables), SETTINGS, earlier=kept)


def recalls(outcome):
    new = pd.concat([meters(2000, 9), surges(200, 10)], ignore_index=True)
    said = model_file.from_bytes(outcome.model_bytes).score(new)["prediction"]
    return (said == new["Label"]).groupby(new["Label"]).mean()


def test_a_new_class_is_learned_and_an_absent_sites_class_is_kept(tmp_path, tables):
    first, _ = train(tmp_path, tables)
    updated, results = train(tmp_path, [pd.concat([tables[0], surges(200, 5)]), *tables[1:3]], first)
    before, after = recalls(first), recalls(updated)
    assert results.cost.round_trips <= 20
    assert updated.model.classes == [*first.model.classes, "Surge"]
    assert (before["Surge"], after["Surge"] > 0.9) == (0, True)
    assert (after - before).min() > -0.03


def test_many_updates_prune_as_they_grow(tmp_path, tables):
    first = outcome = train(tmp_path, tables)[0]
    for _ in range(6):
        outcome = train(tmp_path, tables, outcome)[0]
    old, new = (each.model.ensemble.forests["plain_head"].structures for each in (first, outcome))
    trees = [set(map(bytes, structures.with_depth(8).column)) for structures in (old, new)]
    assert trees[0] - trees[1]
    assert trees[1] - trees[0]
    assert new.leaf_count <= QUICK.adaptation.most_growth * old.leaf_count
    assert np.ptp(outcome.incremental_state.tree_weights) > 0.1
    assert (recalls(outcome) - recalls(first)).min() > -0.03
