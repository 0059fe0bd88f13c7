"""False and true reports of drift, and a frozen model against an adapting one.

python benchmarks/drift.py
"""

import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

import fedids
from common import kept_runs, publish
from fedids.flows import normalise
from fedids.model import Stream
from fedids.readers.table_files import read_table
from fedids.records import Choices
from fedids.records.loading import read_records
from fedids_client.dispatch import Site
from fedids_detect import scoring
from fedids_detect.drift.monitor import DriftMonitor
from fedids_detect.pipeline import Detector, Options
from fedids_protocol.settings import Settings
from fedids_report import charts
from fedids_server.stages.incremental.update import BaseModelState
from fedids_sim.runtime.federation import federate
from fedids_sim.simulation import simulate
from fedids_sim.synthetic.traffic import generate
from joining import CAPTURES
from load import demo_model

STREAMS, DAY_S = 100, 86_400
_SLOWER = 5  # So that a week has about 100,000 flows.


def first_report(model, flows: pa.Table, batch: int) -> int | None:
    """After how many records drift is first reported."""
    stream, monitor = Stream(model), DriftMonitor(model)
    for at in range(0, len(flows), batch):
        for scored in scoring.score(stream, flows.slice(at, batch), []):
            monitor.add(scored.binned.bin_ids, scored.predictions, scored.inputs.hosts, scored.times_s)
        if monitor.status()["detected"]:
            return min(at + batch, len(flows))
    return None


def generated(flows: int, seed: int, attacks: list[str]) -> tuple[pa.Table, pa.Table]:
    with tempfile.TemporaryDirectory() as folder:
        generate(log := Path(folder, "conn.log"), flows, seed, attacks)
        return normalise.to_flows(table := read_table(log)), table


def week(seed: int) -> pa.Table:
    """All devices are twice as busy at noon as at midnight, and a third of them are off at night."""
    random, flows = np.random.default_rng(seed), generated(170_000, 1000 + seed, [])[0]
    own_s = (flows["start_s"].to_numpy() - flows["start_s"][0].as_py()) * _SLOWER
    own_s *= max(1, 7.05 * DAY_S / own_s.max())
    phase = 2 * np.pi * (own_s / DAY_S + random.random())
    start_s = own_s + DAY_S / (6 * np.pi) * np.sin(phase)
    host = np.array([int(name.rpartition(".")[2]) for name in flows["source"].to_pylist()])
    is_on = (host % 3 > 0) | (np.cos(phase + random.uniform(-0.4, 0.4, 256)[host]) < 0.2)
    timed = flows.set_column(0, flows.schema.field(0), pa.array(1.7e9 + start_s))
    return timed.filter(is_on & (own_s < 7 * DAY_S))


def steady(first: int) -> list:
    model = fedids.load(demo_model())
    return [first_report(model, week(seed), 1000) for seed in range(first, first + 10)]


def captures() -> dict:
    model, benign = simulate(list(CAPTURES.values()), test_share=0).model, {}
    for name, file in CAPTURES.items():
        benign[name] = normalise.to_flows(read_table(file)).filter(read_records(file, Choices()).labels.classes() == 0)
    found = {name: first_report(model, flows, 50) for name, flows in benign.items()}
    for one, other in itertools.permutations([name for name in benign if len(benign[name]) > 1000], 2):
        before, after = (benign[name]["start_s"].to_numpy() for name in (one, other))
        moved = benign[other].set_column(0, benign[other].schema.field(0), pa.array(after - after[0] + before[-1]))
        report = first_report(model, pa.concat_tables([benign[one], moved]), 50)
        found[f"{one} {other}"] = report and report - len(before)
    return found


def cost() -> float:
    """The monitor's share of a detector's processor time."""
    add, watching_s = DriftMonitor.add, []

    def timed(*arguments) -> None:
        before = time.process_time()
        add(*arguments)
        watching_s.append(time.process_time() - before)

    DriftMonitor.add = timed
    with tempfile.TemporaryDirectory() as folder:
        generate(log := Path(folder, "conn.log"), 500_000, 1)
        detector, start = Detector(Options(demo_model(), str(log), f"{folder}/alerts")), time.process_time()
        detector.run()
        return sum(watching_s) / (time.process_time() - start)


def adapting() -> dict:
    """Three sites. From the third period on, their devices' messages grow, and in the sixth a new attack begins."""

    def period(number: int, site: int):
        with tempfile.TemporaryDirectory() as folder:
            attacks = ["scan", "password", "beacon", *["exfiltration"] * (number >= 6)]
            table = generated(6000 * (number + 1), site, attacks)[1].slice(6000 * number).to_pandas()
            is_benign = table["label"] == "Benign"
            for name in ("orig_ip_bytes", "resp_ip_bytes", "duration"):
                table[name] = table[name].astype(float) * np.where(is_benign, 1.5 ** max(0, number - 2), 1)
            table.to_parquet(file := Path(folder, "period"))
            return read_records(file, Choices())

    def figures(model, parts) -> tuple[float, float]:
        verdicts = [model.predict(Stream(model).binner.encode(part.inputs)) for part in parts]
        truth = np.concatenate([np.array([x.spelling for x in p.labels.distinct])[p.labels.index] for p in parts])
        said = np.array(model.classes)[np.concatenate([each.log_probs.argmax(axis=1) for each in verdicts])]
        alerts, is_attack = np.concatenate([each.alerts for each in verdicts]), truth != "Benign"
        return (alerts & (said == truth))[is_attack].mean(), alerts[~is_attack].mean()

    def sites(parts) -> list[Site]:
        return [Site(f"site-{at}", part, np.zeros(len(part), bool)) for at, part in enumerate(parts)]

    first = latest = federate(sites([period(0, site) for site in range(3)]), Settings())[0]
    lines = {"frozen": [], "updated after each period": []}
    for number in range(1, 10):
        parts = [period(number, site) for site in range(3)]
        for line, outcome in zip(lines.values(), (first, latest), strict=True):
            line.append(figures(outcome.model, parts))
        latest = federate(sites(parts), Settings(seed=number), earlier=BaseModelState(latest.model, latest.memory))[0]
    return lines


def measure(name: str, *arguments):
    return globals()[name](*arguments)


def plot(lines: dict) -> None:
    with charts.drawing(2.6, 2) as (figure, panels):
        for at, (axes, title) in enumerate(
            zip(panels, ("Attacks caught and named, %", "False alarms, %"), strict=True)
        ):
            for (name, points), colour in zip(lines.items(), (charts.GREY, charts.BLUE), strict=True):
                axes.plot(
                    range(1, len(points) + 1), 100 * np.array(points)[:, at], color=colour, marker=".", label=name
                )
            axes.set(title=title, xlabel="period", ylim=(0, None))
        panels[1].legend()
        (Path(__file__).parents[1] / "docs/adapting.svg").write_bytes(charts.as_svg(figure))


def main() -> None:
    demo_model()
    weeks = [("steady", first) for first in range(0, STREAMS, 10)]
    runs = kept_runs("drift", measure, [("captures",), ("adapting",), *weeks])
    found, reports = runs["captures",], [report for job in weeks for report in runs[job]]
    facts = {
        f"Of {STREAMS} generated weeks with a daily cycle, those that report drift": sum(map(bool, reports)),
        "IoT-23 captures whose benign flows alone report drift": ", ".join(n for n in CAPTURES if found[n]) or "none",
        "The monitor's share of detection time": f"{kept_runs('drift', measure, [('cost',)])['cost',]:.1%}",
    }
    publish("benchmarks.md", "drift", ({"": name, "Measured": value} for name, value in facts.items()))
    names = sorted({name for pair in found for name in pair.split() if " " in pair})
    publish(
        "benchmarks.md",
        "drift pairs",
        (
            {"First": one} | {f"then {other}": found.get(f"{one} {other}", " ") or "never" for other in names}
            for one in names
        ),
    )
    plot(runs["adapting",])


if __name__ == "__main__":
    main()
