"""The words for "no attack" never become an attack's class, in any place where a class is named."""

import pytest

from fedids import InputError
from fedids.records import Choices
from fedids.records.labels.benign_words import FALSE_ALARM, USUAL_BENIGN, may_mean_benign
from fedids.records.loading import read_records
from fedids_detect.alerts.verdict_names import KnownNames
from flow_logs import as_tabs, connections


def labels_from_incident(folder, class_name):
    (folder / "conn.log").write_text(as_tabs(connections(3)))
    (folder / "incidents.csv").write_text(f"host,from,to,class\n172.217.169.110,2024-01-01,2024-12-31,{class_name}\n")
    return read_records(folder / "conn.log", Choices(incidents=folder / "incidents.csv")).labels


@pytest.mark.parametrize("word", USUAL_BENIGN)
def test_an_incident_of_a_usual_benign_class_is_benign(tmp_path, word):
    assert labels_from_incident(tmp_path, word.title()).classes().tolist() == [0, 0, 0]


@pytest.mark.parametrize("word", FALSE_ALARM)
def test_a_false_alarm_is_a_benign_verdict_and_no_class(tmp_path, word):
    assert KnownNames().find(word.upper()) == "benign"
    assert may_mean_benign(f"probably {word}")
    with pytest.raises(InputError, match="would count as an attack"):
        labels_from_incident(tmp_path, word.upper())
