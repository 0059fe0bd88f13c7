"""A protocol number stands for one wire format, and moves by the rules of the changelog."""

from itertools import pairwise
from unittest.mock import patch

import msgpack
import pytest

import wire_format
from fedids.features.versions import newest_version
from fedids.model.model_file import FORMAT_VERSION, Versions
from fedids_protocol import messages, version
from fedids_protocol.errors import ProtocolError
from fedids_protocol.model_versions import NEWEST_MODEL, first_protocol_for
from fedids_protocol.queries import AnyQuery

SPOKEN = sorted(version.spoken())


def test_the_wire_format_is_the_one_pinned_for_its_number():
    assert wire_format.pinned_file(version.PROTOCOL).exists(), "run: python tests/support/wire_format.py"
    pinned = wire_format.pinned(version.PROTOCOL)
    assert wire_format.schemas() == pinned["schemas"], wire_format.advice()
    assert wire_format.constants() == pinned["constants"], wire_format.advice()


def test_every_kind_of_query_and_reply_has_a_pinned_example():
    pinned = wire_format.pinned(version.PROTOCOL)
    advice = f"Add an example to tests/support/wire_examples.py. {wire_format.advice()}"
    assert set(pinned["rounds"]) == set(map(wire_format.kind_of, AnyQuery.__args__)), advice
    assert set(pinned["replies"]) == set(map(wire_format.kind_of, messages.Reply.__args__)), advice


@pytest.mark.parametrize("protocol", SPOKEN)
def test_the_pinned_messages_of_each_spoken_number_are_read_and_answered_as_they_were(protocol):
    pinned = wire_format.pinned(protocol)
    advice = wire_format.advice() if protocol == version.PROTOCOL else f"Protocol {protocol} must still be spoken."
    for kind, example in pinned["rounds"].items():
        assert wire_format.answer_to(bytes.fromhex(example["request"])) == example["answer"], f"{kind}: {advice}"
    for name, request in pinned["requests"].items():
        assert messages.unpack(getattr(messages, name), bytes.fromhex(request)).protocol == protocol
    for kind, reply in pinned["replies"].items():
        assert messages.unpack_reply(bytes.fromhex(reply)).kind == kind
    assert NEWEST_MODEL[protocol]._asdict() == pinned["constants"]["newest model"], advice


def test_the_protocol_allows_the_models_that_this_release_makes_and_no_newer():
    advice = "Give the new model format or feature version to a protocol number, in fedids_protocol/model_versions.py."
    todays = Versions(FORMAT_VERSION, newest_version())
    assert NEWEST_MODEL[version.PROTOCOL] == todays, f"{advice} {wire_format.advice()}"
    assert first_protocol_for(Versions(1, 1)) == 1
    assert first_protocol_for(Versions(FORMAT_VERSION + 1, 1)) is None
    assert first_protocol_for(Versions(1, newest_version() + 1)) is None


def test_each_entry_of_the_changelog_states_its_number_which_rises_by_one_at_most():
    entries = wire_format.changelog_protocols()
    assert entries.pop("0.1.0") == []
    for heading, numbers in entries.items():
        assert len(numbers) == 1, f"The entry {heading} needs one line `Protocol N.`"
    latest_first = [number for (number,) in entries.values()]
    assert latest_first[0] == version.PROTOCOL
    assert all(later - earlier in (0, 1) for later, earlier in pairwise([*latest_first, 0]))


@pytest.mark.parametrize(
    ("changelog", "is_released"),
    [
        ("## 0.3.0 (unreleased)\nProtocol 2.\n## 0.2.0\nProtocol 1.\n", False),
        ("## 0.3.0 (unreleased)\nProtocol 2.\n## 0.2.0\nProtocol 2.\n", True),
        ("## 0.3.0\nProtocol 2.\n## 0.2.0\nProtocol 1.\n", True),
    ],
)
def test_only_a_number_that_no_release_has_may_be_pinned_again(changelog, is_released):
    assert wire_format.is_released(2, changelog) == is_released


@pytest.mark.parametrize(("protocol", "header"), [(1, "1"), (2, "1,2"), (10, "9,10")])
def test_a_release_states_its_number_and_the_one_before(protocol, header):
    with patch.object(version, "PROTOCOL", protocol):
        assert version.to_headers(version.spoken()) == {"fedids-protocols": header}
        assert version.from_headers({"fedids-protocols": header}) == version.spoken()


@pytest.mark.parametrize("header", ["", "one", "1,", "-1", "1 2", "9" * 5000, "\N{SUPERSCRIPT TWO}"])
def test_a_header_that_cannot_be_read_states_no_number(header):
    assert version.from_headers({version.HEADER: header}) == frozenset()


def test_the_advice_fits_into_what_the_first_release_shows_of_a_refusal():
    assert len(version.upgrade_advice(site=frozenset(), coordinator=frozenset({998, 999}))) <= 200


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"protocol": version.PROTOCOL + 1, "novelty": 1}, "was asked in protocol"), ({"classes": []}, "no protocol")],
)
def test_a_requests_number_is_checked_before_its_other_fields(fields, cause):
    with pytest.raises(ProtocolError, match=cause):
        messages.unpack(messages.Forget, msgpack.packb(fields))
