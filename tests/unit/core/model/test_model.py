import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fedids
from fedids.model.scores_csv import write_scores
from fedids.model.thresholds import AlertThresholds
from samples import meters

NEW = meters(500, seed=9)


def test_every_way_in_gives_the_same_scores(model_path, tmp_path):
    model = fedids.load(model_path)
    NEW.to_csv(tmp_path / "new.csv", index=False)
    expected = model.score(NEW)
    assert (expected["prediction"] == NEW["Label"]).mean() > 0.95
    shouted = NEW.iloc[:, ::-1].drop(columns="Label").rename(columns=str.upper).assign(PROTO=NEW["Proto"].str.upper())
    for table in (tmp_path / "new.csv", pa.table(NEW), NEW.to_dict("list"), shouted):
        pd.testing.assert_frame_equal(model.score(table), expected)
    singly = pd.concat([model.score(row) for row in NEW[:30].to_dict("records")], ignore_index=True)
    pd.testing.assert_frame_equal(singly, expected[:30], atol=1e-6)


def test_odd_cells_all_get_a_score(table_run):
    odd = NEW[:6].astype(object)
    odd["Hertz"] = [np.nan, np.inf, -np.inf, 1e47, None, "unknown"]
    odd["Proto"] = ["never seen", None, "", 7, "TCP ", "tcp"]
    scores = table_run.model.score(odd.set_axis(list("abcdef")))
    assert list(scores.index) == list("abcdef")
    assert scores["score"].between(0, 1).all()
    singly = pd.concat(map(table_run.model.score, odd.to_dict("records")))
    pd.testing.assert_frame_equal(singly.set_axis(scores.index), scores, atol=1e-6)
    assert table_run.model.score(NEW[:0]).shape == (0, 3)


def test_a_missing_column_is_named(table_run):
    with pytest.raises(fedids.InputError, match="lacks the column 'volts'"):
        table_run.model.score(NEW.drop(columns="Volts"))


def test_a_strange_row_alerts_although_the_classifiers_call_it_benign():
    alert_thresholds = AlertThresholds(budget=0.001, log_odds=2, anomaly=-1)
    scores = alert_thresholds.scores(np.array([-9.0, -9, 1.9, 2.1]), np.array([-1.1, -0.9, -5, -5]))
    assert list(scores > alert_thresholds.threshold) == [False, True, False, True]


def test_class_names_stay_text_in_a_spreadsheet(tmp_path):
    names = ["=cmd()", "-1", "@x", "-a", 'say "a, b"']
    write_scores([pd.DataFrame({"prediction": names, "score": 0.5, "alert": True})], tmp_path / "s.csv")
    assert list(pd.read_csv(tmp_path / "s.csv")["prediction"]) == ["'=cmd()", "-1", "'@x", "'-a", 'say "a, b"']
