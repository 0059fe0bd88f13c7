"""How stages are combined, and what an update and a checkpoint carry forward."""

import json

import pandas as pd
import pytest

from fedids import InputError
from fedids_protocol.errors import OutOfStepError
from fedids_protocol.queries.begin import Begin
from fedids_protocol.queries.gbdt import StartGbdt
from fedids_protocol.queries.incremental import WeighLeaves
from fedids_protocol.settings import Settings
from fedids_server.checkpoint import Checkpoint
from fedids_server.engine.stage import ask, drive, starting_with
from fedids_server.ensemble.spec import check_recipe
from fedids_server.stages.incremental.update import BaseModelState
from fedids_server.stages.schema.discovery import discover_schema
from fedids_sim.runtime.federation import federate
from samples import TINY, in_the_clear, meters, sites_of


def asking(*queries):
    totals = []
    for query in queries:
        totals.append((yield from ask(query)))
    return totals


def run_in_upper_case(a_stage):
    """The stage's result and its rounds, where a query is a letter and its total is the capital."""
    rounds = []

    def run_round(queries):
        rounds.append("".join(queries))
        return [query.upper() for query in queries]

    return drive(a_stage, run_round), rounds


def test_a_setup_query_goes_first_in_its_stages_first_round():
    heard = []
    inner = starting_with("t", asking("a", "b"))
    assert run_in_upper_case(starting_with("s", inner, heard.append)) == (["A", "B"], ["sta", "b"])
    assert heard == ["S"]
    assert run_in_upper_case(starting_with("s", asking())) == ([], [])


def test_a_site_that_missed_the_start_of_a_stage_says_so(tmp_path):
    (site,) = sites_of(tmp_path, [meters(200)])
    begin = Begin(global_schema=in_the_clear(discover_schema(), [site]).global_schema, settings=TINY)
    start = StartGbdt(gbdt_member="plain_head")
    weigh = WeighLeaves(gbdt_member="plain_head", shape=(0, 3))
    with pytest.raises(OutOfStepError):
        site.answer(start)
    site.answer(begin)
    site.answer(start)
    assert site.answer(weigh).sample_weight.shape == (0, 3)
    site.answer(begin)  # A new attempt must not go on with the last one's trees.
    with pytest.raises(OutOfStepError):
        site.answer(weigh)


def test_an_update_hands_its_new_classes_and_sites_on_to_the_next(tmp_path):
    settings = TINY.replace(members={"plain_head": {}}, adaptation={"steps": 1})
    tables = [meters(200, seed) for seed in range(2)]
    first = federate(sites_of(tmp_path, tables), settings)[0]
    joiner = pd.concat([meters(200, 2), meters(20, 3).assign(Label="Surge")])
    earlier = BaseModelState(first.model, first.incremental_state)
    updated = federate(sites_of(tmp_path, [*tables, joiner]), settings, earlier=earlier)[0]

    state = updated.incremental_state
    assert state.global_schema.classes == [*first.model.classes, "Surge"]
    assert state.labelled_sites == ["site-0", "site-1", "site-2"]
    assert state.rows_in_leaves().shape == updated.model.ensemble.forests["plain_head"].leaf_weights.shape


def test_a_checkpoint_of_format_version_1_opens_whole(tmp_path):
    columns = [{"kind": "category", "name": name, "hashes": [1]} for name in ("recent_same_peer", "state")]
    plan = {
        "space": {"columns": columns},
        "classes": ["ok", "scan"],
        "class_of": {},
        "class_rows": [9, 8],
        "has_history": 0,
    }
    memory = {"format_version": 1, "plan": plan, "settings": {}, "teachers": ["a"], "penalty_rows": 1}
    fields = {
        "format_version": 1,
        "run": "run",
        "cohort": ["a", "b"],
        "trips": 40,
        "surveyed": {"view": {"kind": "table"}, "plan": plan, "left_out": {"x": "constant"}, "folded": []},
        "part_rows": [[8, 7], [1, 1], [0, 0]],
        "members": "_wA=",
        "memory": memory | {"first_leaves": 2, "tree_weights": [[1]], "leaf_rows": "_wE="},
    }
    file = tmp_path / "checkpoint.json"
    file.write_text(json.dumps(fields))
    checkpoint = Checkpoint.read(file)
    assert (checkpoint.rounds, checkpoint.protocol, checkpoint.feature_version) == (40, 1, 1)
    assert (checkpoint.split_rows, checkpoint.members) == (fields["part_rows"], b"\xff\x00")
    assert checkpoint.discovered.global_schema.class_rows == [9, 8]
    assert checkpoint.discovered.global_schema.history_summaries == ["recent_same_peer"]
    assert (checkpoint.incremental_state.labelled_sites, checkpoint.incremental_state.leaf_rows) == (["a"], b"\xff\x01")
    checkpoint.write(file)
    assert Checkpoint.read(file) == checkpoint


@pytest.mark.parametrize("options", [{"learners": 0}, {"learners": 2.5}, {"rate": 0}, {"trees": 5}])
def test_a_forests_wrong_option_is_refused_before_the_training(options):
    with pytest.raises(InputError, match="its options are learners and rate, as numbers above 0"):
        check_recipe(Settings(members={"adaboost": {"options": options}}))
