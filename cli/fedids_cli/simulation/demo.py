"""`fedids demo`."""

from pathlib import Path

from fedids_cli.options import RunFolder, Seed
from fedids_cli.simulation.simulate import save_and_show

_ALERTS_SHOWN = 6
_SERIOUS = 2  # This severity, and 1.


def demo(out: RunFolder = Path("runs/demo"), seed: Seed = 0) -> None:
    """Train four sites on synthetic traffic, and detect attacks that one of them has never seen."""
    from fedids.storage.atomic import check_folder
    from fedids_cli.output.terminal import print_lines
    from fedids_cli.output.training import round_progress
    from fedids_protocol.settings import Settings
    from fedids_sim import simulation
    from fedids_sim.demo import write_demo_sites, write_new_traffic

    check_folder(out)
    files = write_demo_sites(out, seed)
    print_lines(f"{len(files)} sites, each with synthetic traffic and only some of the attacks.")
    with round_progress() as progress:
        run = simulation.simulate(files, settings=Settings(seed=seed), progress=progress, synthetic=True)
    save_and_show(run, out)
    _detect_and_show(out, write_new_traffic(out, seed))


def _detect_and_show(folder: Path, traffic: Path) -> None:
    from fedids_cli.output.alerts import show_alerts
    from fedids_cli.output.terminal import print_lines
    from fedids_detect.alerts import triage
    from fedids_detect.pipeline import Detector, Options

    alerts_file = folder / "alerts.json"
    detector = Detector(Options(model=folder / "model.fedids", input=str(traffic), out=str(alerts_file)))
    detector.run()
    counts = detector.health.counters()
    print_lines(
        "",
        "site-0 now meets attacks that only the others have seen."
        f" {counts['records']:,} flows make {counts['alerts']} alerts.",
    )
    latest = triage.find_alerts(detector.store, triage.AlertFilter(severity=_SERIOUS), _ALERTS_SHOWN)
    show_alerts(latest, f"The latest serious ones in {alerts_file}")
