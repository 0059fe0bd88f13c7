"""The data options: their description, and the files that they name."""

import re
from dataclasses import fields

import pytest

from fedids import InputError
from fedids.records import Choices
from fedids.records.loading import read_records
from flow_logs import as_tabs, connections


def test_the_docstring_describes_every_field():
    described = re.findall(r"^ +([a-z_]+): ", Choices.__doc__, re.MULTILINE)
    assert described == [field.name for field in fields(Choices)]


def test_a_damaged_zip_of_alerts_is_refused_by_its_name(tmp_path):
    (tmp_path / "conn.log").write_text(as_tabs(connections(3)))
    (tmp_path / "eve.zip").write_bytes(b"PK\x03\x04 and no more")
    with pytest.raises(InputError, match=r"eve\.zip: it is cut off or damaged"):
        read_records(tmp_path / "conn.log", Choices(alerts=[tmp_path / "eve.zip"]))


def test_an_address_cannot_be_kept_even_as_the_entity(tmp_path):
    (tmp_path / "rows.csv").write_text("time,src_ip,volts\n1706702400,10.0.0.1,230\n1706702401,10.0.0.2,231\n")
    with pytest.raises(InputError, match="an address is never a feature"):
        read_records(tmp_path / "rows.csv", Choices(time="time", entity="src_ip", keep=["src_ip"]))
