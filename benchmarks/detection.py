"""The detector's speed, memory and latency. Run it on an idle machine with 12 GB of disk, and with mosquitto.

python benchmarks/detection.py
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np

import fedids
from common import FEDIDS, IOT23_CAPTURES, RUNS, kept_runs, publish
from fedids_sim.synthetic.traffic import generate
from load import demo_model, spent, write_log

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from detector_rig import Mosquitto, Running, as_json
from processes import start_afresh

_PREPARE = """
import sys, pathlib, torch
from fedids.records.loading import read_records
from fedids.records import Choices
from fedids_sim.comparing import pool_of
from fedids_client.dispatch import Site
records = read_records(pathlib.Path(sys.argv[1]), Choices())
pool_of([Site("site", records, records.labels.index < -1)], 0)
"""


def replay(folder: Path, flows: int, many_hosts: bool, form: str = "tabs") -> dict:
    log = write_log(folder / "conn.log", flows, many_hosts=many_hosts)
    if form == "json":
        log.write_text("".join(as_json(log)))
    command = FEDIDS, "detect", demo_model(), log, "--state", folder / "state", "--out", folder / "alerts.json"
    run, again = spent(*command), spent(*command)
    quarters = [max(part) for part in np.array_split(run.megabytes, 4)]
    return {"flows": flows, "seconds": run.seconds, "peak": run.peak_mb, "quarters": quarters, "restart": again.seconds}


def prepare(folder: Path, flows: int) -> dict:
    run = spent(sys.executable, "-c", _PREPARE, write_log(folder / "conn.log", flows, many_hosts=True))
    return {"seconds": run.seconds, "peak": run.peak_mb}


def latency(folder: Path, seconds: int = 30) -> dict:
    generate(folder / "conn.log", 1000 * seconds, 1)
    lines, sent_s, heard = as_json(folder / "conn.log"), {}, []
    with Mosquitto(folder) as broker:
        at = f"mqtt://127.0.0.1:{broker.port}"
        client = broker.client()
        client.socket().setsockopt(6, 1, 1)  # TCP_NODELAY
        client.on_message = lambda _, __, message: heard.append((time.perf_counter(), json.loads(message.payload)))
        client.subscribe("alerts", 1)
        detector = Running(folder, demo_model(), f"{at}/flows", "--out", f"{at}/alerts", launch=start_afresh)
        detector.arguments = [part for part in detector.arguments if part not in ("--scores", detector.scores)]
        with detector:
            start = time.perf_counter()
            for number, line in enumerate(lines):
                time.sleep(max(0, start + number / 1000 - time.perf_counter()))
                sent_s[round(json.loads(line)["ts"] * 1e6)] = time.perf_counter()
                client.publish("flows", line, 1)
            detector.await_count(len(lines))
            time.sleep(0.5)
        client.loop_stop()
    stamps = (round(datetime.fromisoformat(alert["flow"]["start"]).timestamp() * 1e6) for _, alert in heard)
    delays_ms = [1000 * (at_s - sent_s[stamp]) for (at_s, _), stamp in zip(heard, stamps, strict=True)]
    return {"alerts": len(heard), "median": np.median(delays_ms), "p99": np.quantile(delays_ms, 0.99)}


def cascade(folder: Path) -> dict:
    """Decisions that differ from those of all members on every row."""
    from fedids_sim.simulation import simulate

    generate(folder / "new.log", 200_000, 99)
    models = {
        "Generated, another network": (fedids.load(demo_model()), [folder / "new.log"], 0),
        "IoT-23, test rows": (simulate(IOT23_CAPTURES).model, IOT23_CAPTURES, 0.7),
    }
    found = {}
    for name, (model, files, trained) in models.items():
        whole = replace(model, fusion=model.fusion.model_copy(update={"early_exit_probs": (1.0, 1.0)}))
        differ = [(model.score(f) != whole.score(f))[["prediction", "alert"]].any(axis=1).to_numpy() for f in files]
        found[name] = np.concatenate([rows[round(trained * len(rows)) :] for rows in differ]).mean()
    return found


def measure(name: str, *arguments) -> dict:
    with tempfile.TemporaryDirectory(dir=RUNS) as folder:
        return globals()[name](Path(folder), *arguments)


def main() -> None:
    replays = {
        "100 flows (start-up)": ("replay", 100, False),
        "Zeek log, 24 hosts": ("replay", 5_000_000, False),
        "Zeek log, 1 million hosts": ("replay", 20_000_000, True),
        "Zeek JSON, 24 hosts": ("replay", 1_000_000, False, "json"),
    }
    others = [("prepare", 50_000_000), ("latency", 120), ("cascade",)]
    runs = kept_runs("detection", measure, [*replays.values(), *others], parallel=False)
    rows = [
        {
            "Input": name,
            "Flows": f"{run['flows']:,}",
            "Seconds": f"{run['seconds']:.1f}",
            "Flows a second": f"{run['flows'] / run['seconds']:,.0f}" if run["flows"] > 100 else "",
            "Peak MB": f"{run['peak']:.0f}",
            "In each quarter of the run": ", ".join(f"{mb:.0f}" for mb in run["quarters"]) * (run["flows"] > 100),
            "Restart, s": f"{run['restart']:.1f}",
        }
        for name, run in ((name, runs[job]) for name, job in replays.items())
    ]
    publish("benchmarks.md", "detection", rows)
    prepared, delays, changed = (runs[job] for job in others)
    facts = {
        "Preparing 50 million flows for training": f"{prepared['seconds']:.0f} s, {prepared['peak']:,.0f} MB",
        "MQTT at 1,000 messages a second, publish to alert": (
            f"median {delays['median']:.0f} ms, p99 {delays['p99']:.0f} ms, of {delays['alerts']} alerts"
        ),
    } | {f"Decisions that the cascade changes. {name}": f"{share:.3%}" for name, share in changed.items()}
    publish("benchmarks.md", "latency", ({"": name, "Measured": value} for name, value in facts.items()))


if __name__ == "__main__":
    main()
