"""The installed program's demonstration, at its full size and with the default settings."""

import json
import subprocess

import pandas as pd

import fedids
from processes import FEDIDS


def test_the_demo_trains_a_model_that_scores_its_logs(tmp_path):
    def command(*arguments):
        return subprocess.check_output([FEDIDS, *arguments], cwd=tmp_path, text=True)

    printed = command("demo", "--out", "demo")
    assert all(
        words in printed for words in ("synthetic", "site-3 alone", "federation", "pooled XGBoost", "high  flood")
    )
    results = json.loads((tmp_path / "demo/metrics.json").read_text())
    assert results["evaluation"]["fused"]["macro_f1"] > results["simulation"]["pooled"]["macro_f1"] - 0.02
    assert results["evaluation"]["alerts"]["false_alarm_rate"] < 0.002
    assert results["cost"]["round_trips"] <= 100
    assert "synthetic" in (tmp_path / "demo/report.html").read_text()
    command("score", "demo/model.fedids", "demo/site-1.log", "--out", "scores.csv")
    expected = fedids.load(tmp_path / "demo/model.fedids").score(tmp_path / "demo/site-1.log")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "scores.csv"), expected)
