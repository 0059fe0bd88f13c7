"""What every kind of query needs. A new subclass of `Query` joins these tests without being listed."""

import dataclasses
import importlib
import pkgutil
import re
from pathlib import Path
from typing import Literal, get_args, get_type_hints

import numpy as np
import pytest

import wire_examples
from fedids_client import dispatch, handlers
from fedids_client.policy.request_checks import ANSWERED
from fedids_protocol import queries
from fedids_protocol.query import NoAnswer, Query
from fedids_server import stages


def stage_names(package):
    return {module.name for module in pkgutil.iter_modules(package.__path__)}


def descendants(kind):
    for child in kind.__subclasses__():
        yield child
        yield from descendants(child)


def all_queries():
    """Without the bases, such as `ItemsQuery` and `Query[NoAnswer]`, which have subclasses and no `kind`."""
    for module in pkgutil.walk_packages(queries.__path__, f"{queries.__name__}."):
        importlib.import_module(module.name)
    in_the_source = {kind for kind in descendants(Query) if kind.__module__.startswith("fedids")}
    concrete = {kind for kind in in_the_source if "kind" in kind.model_fields or not kind.__subclasses__()}
    return sorted((kind for kind in concrete if "[" not in kind.__name__), key=lambda kind: kind.__name__)


def stage_of(thing):
    """The `gbdt` of `fedids_client.handlers.gbdt`."""
    return "".join(thing.__module__.split(".")[2:3])


def source_of_stage(name):
    folder = Path(stages.__file__).parent
    return "".join(file.read_text() for file in [*folder.glob(f"{name}.py"), *folder.glob(f"{name}/*.py")])


def missing_parts(kind):
    stage = stage_of(kind)
    handler = dispatch.HANDLERS.by_query.get(kind)
    is_there = {
        "a `kind` field, with a Literal name of its own": _has_its_own_name(kind),
        "its place in AnyQuery, in fedids_protocol/queries/__init__.py": kind in get_args(queries.AnyQuery),
        f"a handler in fedids_client/handlers/{stage}": handler is not None and stage_of(handler) == stage,
        "its entry in ANSWERED, in fedids_client/policy/request_checks.py": kind in ANSWERED,
        "a `suppression` that says what a site leaves out of the answer": _states_its_suppression(kind),
        f"a use in fedids_server/stages/{stage}": re.search(rf"\b{kind.__name__}\(", source_of_stage(stage)),
        "an example in tests/support/wire_examples.py": kind in map(type, wire_examples.queries()),
    }
    return [part for part, present in is_there.items() if not present]


def _has_its_own_name(kind):
    def name(each):
        return each.model_fields["kind"].default if "kind" in each.model_fields else None

    return name(kind) is not None and all(name(other) != name(kind) for other in all_queries() if other is not kind)


def _states_its_suppression(kind):
    """One that is inherited was written about another answer."""
    return kind.answer_type() is NoAnswer or bool(vars(kind).get("suppression", "").strip())


def test_a_stage_has_one_name_in_the_protocol_at_the_site_and_at_the_coordinator():
    assert stage_names(queries) == stage_names(handlers) == stage_names(stages)


@pytest.mark.parametrize("kind", all_queries(), ids=lambda kind: kind.__name__)
def test_a_query_has_all_its_parts(kind):
    if missing := missing_parts(kind):
        pytest.fail("\n- ".join([f"{kind.__name__} lacks:", *missing]), pytrace=False)
    hints = get_type_hints(dispatch.HANDLERS.by_query[kind])
    assert (hints["query"], hints["return"]) == (kind, kind.answer_type())


def test_the_contract_names_each_part_that_a_new_query_lacks():
    @dataclasses.dataclass
    class Rows:
        rows: int

    class CountRows(Query[Rows]):
        kind: Literal["count_bins"] = "count_bins"

    parts = ["`kind`", "AnyQuery", "handler", "ANSWERED", "`suppression`", "stages", "wire_examples"]
    for part, line in zip(parts, missing_parts(CountRows), strict=True):
        assert part in line


@pytest.mark.parametrize("query", wire_examples.queries(), ids=lambda query: type(query).__name__)
def test_each_field_of_an_answer_is_summed_under_its_own_name(query):
    specs = query.sums()
    assert set(specs) == {field.name for field in dataclasses.fields(query.answer_type())}
    ones_twos_and_so_on = [np.full(spec.shape, value) for value, spec in enumerate(specs.values(), 1)]
    total = query.add_up([query.from_arrays(ones_twos_and_so_on)] * 3)
    for value, (name, spec) in enumerate(specs.items(), 1):
        np.testing.assert_array_equal(getattr(total, name), np.full(spec.shape, 3 * value), strict=True)
