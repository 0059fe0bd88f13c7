"""The two ways in which a stored format moves to its next version, and what single migrations fill in."""

import json
import sqlite3
from contextlib import closing

import pytest

from fedids import InputError
from fedids.features import versions
from fedids.features.declaration import FeatureVersion
from fedids.storage.sqlite import open_database
from fedids.storage.versioned_json import Stored
from fedids_detect.state import schema, store
from fedids_server.checkpoint import Checkpoint
from fedids_server.service.notices import database as reports

STEPS = (
    ["CREATE TABLE flows (bytes)"],
    ["ALTER TABLE flows ADD COLUMN bits", "UPDATE flows SET bits = 8 * bytes"],
    ["ALTER TABLE flows DROP COLUMN bytes"],
)


class Period(Stored):
    migrations = (lambda fields: {"minutes": 60 * fields["hours"]}, lambda fields: {"seconds": 60 * fields["minutes"]})
    seconds: int


@pytest.fixture
def first_version(tmp_path):
    with closing(open_database(tmp_path / "flows.sqlite", STEPS[:1])) as database:
        database.execute("INSERT INTO flows VALUES (5)")
    return tmp_path / "flows.sqlite"


def contents(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0], database.execute("SELECT * FROM flows").fetchall()


def test_a_database_takes_each_later_step_once(first_version):
    for _ in range(2):
        open_database(first_version, STEPS).close()
        assert contents(first_version) == (3, [(40,)])


def test_a_step_that_fails_leaves_the_database_as_it_was(first_version):
    with pytest.raises(InputError, match="no such table"):
        open_database(first_version, [*STEPS, ["DELETE FROM absent"]])
    assert contents(first_version) == (1, [(5,)])


@pytest.mark.parametrize(
    "fields",
    [{"format_version": 1, "hours": 2}, {"format_version": 2, "minutes": 120}, {"format_version": 3, "seconds": 7200}],
)
def test_a_document_of_any_version_opens_and_is_written_at_the_latest(tmp_path, fields):
    (file := tmp_path / "period.json").write_text(json.dumps(fields))
    Period.read(file).write(file)
    assert json.loads(file.read_text()) == {"format_version": 3, "seconds": 7200}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"format_version": 4, "seconds": 1}, "needs a newer release"),
        ({"format_version": 0}, "damaged"),
        ({"format_version": 1}, "damaged"),
    ],
)
def test_a_newer_or_damaged_document_is_refused(tmp_path, fields, cause):
    (file := tmp_path / "period.json").write_text(json.dumps(fields))
    with pytest.raises(InputError, match=cause):
        Period.read(file)


def test_a_released_checkpoint_stays_at_the_first_feature_version_whatever_is_newest(tmp_path, monkeypatch):
    later = versions.newest_version() + 1
    monkeypatch.setitem(versions.VERSIONS, later, FeatureVersion())
    (file := tmp_path / "checkpoint.json").write_text(json.dumps({"format_version": 1, "cohort": ["north"]}))
    assert Checkpoint(cohort=["north"]).feature_version == later
    assert Checkpoint.read(file).feature_version == 1


def test_each_released_detector_store_gets_a_name_of_its_own(tmp_path):
    names = set()
    for folder in (tmp_path / "north", tmp_path / "south"):
        folder.mkdir()
        open_database(folder / store.NAME, schema.MIGRATIONS[:1]).close()
        with closing(store.Store(folder)) as upgraded:
            names.add(upgraded.get(store.STORE_ID))
    assert len(names) == 2
    assert all(names)


def test_what_a_site_told_a_released_coordinator_counts_as_out_of_date(tmp_path):
    with closing(open_database(tmp_path / "digests.sqlite", reports.MIGRATIONS[:1])) as database:
        database.execute("INSERT INTO sites (name, heard_s) VALUES ('north', 1000)")
    with closing(open_database(tmp_path / "digests.sqlite", reports.MIGRATIONS)) as database:
        assert database.execute("SELECT overdue_s FROM sites").fetchone()["overdue_s"] == 1000
