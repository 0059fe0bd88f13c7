"""Logs that are rotated and packed around a running detector are scored once, or named."""

import gzip
import os
import time

import pytest

from detector_rig import LONG_AGO, Running, assert_scored, write


@pytest.mark.parametrize("followed", ["logs/current/conn.log", "logs/current", "spool/zeek/conn.log"])
def test_what_zeekctl_rotates_while_the_detector_is_down(clean_run, flow_model, zeek, tmp_path, followed):
    logs = tmp_path / "logs"
    write(logs / "2023-11-13/conn.10:00:00-11:00:00.log.gz", gzip.compress(zeek(8000, 9000)), LONG_AGO)
    write(live := tmp_path / "spool/zeek/conn.log", zeek(0, 500))
    (logs / "current").symlink_to(live.parent)
    with Running(tmp_path, flow_model, tmp_path / followed, "--follow") as detector:
        detector.await_count(500)
        detector.kill()
        write(logs / "2023-11-14/conn.23:00:00-00:00:00.log.gz", gzip.compress(zeek(0, 900)))
        time.sleep(0.02)
        write(logs / "2023-11-15/conn.00:00:00-01:00:00-logger-1.log.gz", gzip.compress(zeek(900, 1500)))
        write(logs / "2023-11-15/conn-summary.00:00:00-01:00:00.log.gz", gzip.compress(b">== Total ===\n"))
        write(live.with_name("conn.2023-11-15-01-00-00.log"), zeek(1500, 1800))
        write(live.with_name("new"), zeek(1800, 2000))
        live.with_name("new").replace(live)
        detector.start()
        detector.await_count(2000)
        live.with_name("conn.2023-11-15-01-00-00.log").unlink()
        write(logs / "2023-11-15/conn.01:00:00-02:00:00.log.gz", gzip.compress(zeek(1500, 1800)))
        detector.await_ticks()
        assert detector.status()["problem"] is None
    assert_scored(detector.scores, clean_run, 2000)


def test_a_log_whose_rotated_copy_is_out_of_sight_is_reported(run, flow_model, zeek, tmp_path):
    logs = tmp_path / "logs"
    write(logs / "conn.log", zeek(0, 500))
    with Running(tmp_path, flow_model, logs / "conn.log", "--follow") as detector:
        detector.await_count(500)
        detector.kill()
        detector.start()  # A run in which nothing arrives must not make it forget the log.
        detector.await_ticks()
        detector.kill()
        (logs / "conn.log").rename(tmp_path / "elsewhere.log")
        write(logs / "conn.log", zeek(700, 800))
        detector.start()
        detector.await_problem("conn.log was replaced while the detector was not reading")
        assert run(f"status {detector.state} --check")[0] == 1


def test_a_packed_log_is_not_damaged_while_it_is_written(clean_run, flow_model, zeek, tmp_path):
    logs = tmp_path / "logs"
    write(logs / "conn.1.log", zeek(0, 100))
    packed, archive = gzip.compress(zeek(100, 3000)), logs / "conn.2.log.gz"
    with Running(tmp_path, flow_model, logs, "--follow") as detector:
        detector.await_count(100)
        write(archive, packed[: len(packed) // 2])
        detector.await_ticks()
        assert (detector.status()["problem"], "conn.2" in detector.log.read_text()) == (None, False)
        os.utime(archive, LONG_AGO)
        detector.await_problem("conn.2.log.gz: it is cut off")
        with archive.open("ab") as file:
            file.write(packed[len(packed) // 2 :])
        detector.await_count(3000)
        detector.await_no_problem()
    assert_scored(detector.scores, clean_run, 3000)
