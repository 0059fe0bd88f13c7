import pytest

from fedids.features.schema import FeatureSchema
from fedids_protocol.queries.schema import GlobalSchema, NameKind
from fedids_server.service.jobs.known_classes import KnownClasses


def global_schema(rows, labels=None):
    class_of = {NameKind.ATTACK + label: 1 for label in labels or rows}
    return GlobalSchema(
        feature_schema=FeatureSchema(columns=[]),
        classes=["benign", *rows],
        class_of=class_of,
        class_rows=[1000, *rows.values()],
        has_history=False,
    )


@pytest.mark.parametrize(
    ("before", "now", "is_lost"), [(6, 0, True), (6, 5, False), (500, 20, True), (50_000, 100, False), (200, 60, False)]
)
def test_a_class_is_lost_when_it_has_far_too_few_rows(before, now, is_lost):
    assert (
        KnownClasses.from_schema(global_schema({"Port Scan": before})).lost({"port scan": now})
        == ["Port Scan"] * is_lost
    )


def test_a_class_that_dwindles_over_many_trainings_is_noticed():
    known = KnownClasses(max_rows={})
    for rows in (300, 200, 130, 90):
        assert known.lost({"scan": rows}) == []
        known = known.after_training(global_schema({"scan": rows}))
    assert known.lost({"scan": 60}) == ["scan"]


def test_the_general_class_counts_only_if_some_site_has_that_label():
    assert KnownClasses.from_schema(global_schema({"attack": 8}, labels=["rare", "rarer"])).lost({}) == []
    assert KnownClasses.from_schema(global_schema({"attack": 8})).lost({}) == ["attack"]
