"""`fedids detect`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedids_cli.options import Allow, ModelFile


class Form(StrEnum):
    EVE = "eve"
    ECS = "ecs"


def detect(
    model: ModelFile,
    source: Annotated[str, Argument(metavar="INPUT", help="A file, a folder, - or mqtt://HOST:PORT/TOPIC.")],
    out: Annotated[
        str, Option(metavar="FILE", help="A file, -, syslog, syslog://HOST:PORT or mqtt://HOST/TOPIC.")
    ] = "-",
    follow: Annotated[bool, Option("--follow", help="Go on reading as the file or folder grows.")] = False,
    form: Annotated[Form, Option("--format", case_sensitive=False, help="Suricata's EVE or Elastic's ECS.")] = Form.EVE,
    state: Annotated[Path | None, Option(metavar="DIR", help="Keep alerts and positions here.")] = None,
    allow: Allow = None,
    scores: Annotated[Path | None, Option(metavar="FILE", help="Also write every record's score.")] = None,
    metrics: Annotated[str | None, Option(metavar="[HOST:]PORT", help="Serve Prometheus metrics.")] = None,
    mqtt_ca: Annotated[Path | None, Option(metavar="FILE", help="The broker's authority, for mqtts://.")] = None,
    signature_base: Annotated[int, Option(min=1, max=2**31 - 100_001, metavar="N", help="The first id.")] = 1_900_000,
    stalled_after: Annotated[float, Option(min=0.1, metavar="S", help="Seconds without a record.")] = 300,
    keep_days: Annotated[float, Option(min=0, metavar="N", help="The age of what the store keeps.")] = 30,
    keep_mb: Annotated[float, Option(min=1, metavar="MB", help="The size of what the store keeps.")] = 500,
) -> None:
    """Raise alerts from a sensor's flows or a table's rows."""
    import signal
    import sys
    from contextlib import ExitStack

    from fedids.errors import error_context
    from fedids.storage.atomic import check_folder
    from fedids.storage.process_lock import running
    from fedids_cli.terminal import log_to_stderr
    from fedids_detect.monitoring.status import LOCK
    from fedids_detect.outputs.formats import Format
    from fedids_detect.pipeline import Detector, Options

    log_to_stderr()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    style = Format("ecs" if form is Form.ECS else "eve", signature_base)
    with ExitStack() as stack:
        if state:
            check_folder(state)
            with error_context(state):
                state.mkdir(parents=True, exist_ok=True)
            stack.enter_context(running(state, LOCK))
        limits = stalled_after, keep_days, keep_mb
        detector = Detector(Options(model, source, out, follow, state, style, allow, scores, mqtt_ca, *limits))
        if metrics:
            from fedids_detect.monitoring import prometheus

            prometheus.serve(detector.health, metrics)
        before = detector.health.counters()
        detector.run()
    after = detector.health.counters()
    records = after["records"] - before["records"]
    alerts = after["alerts"] - before["alerts"]
    rejected = after["rejected_lines"] - before["rejected_lines"]
    print(f"Scored {records:,} records, raised {alerts:,} alerts, and set aside {rejected:,} lines.", file=sys.stderr)


def show_demo_alerts(folder: Path, traffic: Path) -> None:
    from fedids_cli.detection.alerts import show_alerts
    from fedids_cli.terminal import say
    from fedids_detect.alerts import triage
    from fedids_detect.pipeline import Detector, Options

    detector = Detector(Options(folder / "model.fedids", str(traffic), str(folder / "alerts.json")))
    detector.run()
    facts = detector.health.counters()
    say(
        "",
        f"site-0 now meets attacks that only the others have seen."
        f" {facts['records']:,} flows make {facts['alerts']} alerts.",
    )
    show_alerts(
        triage.find_alerts(detector.store, triage.AlertFilter(severity=2), 6),
        f"The latest serious ones in {folder / 'alerts.json'}",
    )
