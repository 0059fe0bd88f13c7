import pyarrow as pa

from fedids.records.labels.benign_words import USUAL_BENIGN
from fedids.records.labels.labels import Labels


def classes(*spellings, renamed=None):
    return Labels.read(pa.chunked_array([spellings]), USUAL_BENIGN, "", renamed or {}).classes().tolist()


def test_spellings_of_a_class_are_one_class():
    assert classes("Normal", " NORMAL.", "\uff2eormal", "normal\0", "None", "0.0", "false") == [0] * 7
    assert classes("D\u00e9ni", "de\u0301ni", "other", "-", None) == [1, 1, 2, -1, -1]


def test_a_sites_names_map_onto_the_federations():
    assert classes("Hulk", "dos", "Quiet", renamed={"hulk": "DoS", "quiet": "benign"}) == [1, 1, 0]
