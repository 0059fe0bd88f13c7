"""`fedids calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedids_cli.options import Alerts, Allow, Benign, Days, Incidents, Label, ModelFile, Unlabelled, choices_from


def calibrate(
    model: ModelFile,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="This site's logs, or folders of them.")],
    budget: Annotated[float | None, Option(min=1e-7, max=0.5, metavar="F", help="A share of benign records.")] = None,
    incidents_a_day: Annotated[float | None, Option(min=1e-3, metavar="N", help="Or so many incidents.")] = None,
    quiet: Annotated[
        list[str] | None, Option(metavar="FROM..TO", help="A period without attacks, or all. Repeat for more.")
    ] = None,
    state: Annotated[Path | None, Option(metavar="DIR", help="A detector's folder, for its verdicts.")] = None,
    allow: Allow = None,
    label: Label = None,
    benign: Benign = None,
    unlabelled: Unlabelled = False,
    incidents: Incidents = None,
    alerts: Alerts = None,
    days: Days = None,
) -> None:
    """Set this site's own threshold, beside the model file, and say how many incidents to expect."""
    from fedids.calibration import Thresholds
    from fedids_cli.terminal import say
    from fedids_detect import calibrating

    request = calibrating.Request(budget, incidents_a_day, quiet or (), state, allow)
    found = calibrating.calibrate(model, files, choices_from(locals()), request)
    say(
        f"Replayed {found.records:,} records" + (f", which cover {found.days:.3g} days." if found.days else "."),
        f"The threshold is {found.alarm.threshold:.6g}, for a budget of {found.alarm.budget * 100:.3g}% of benign"
        f" records. It rests on {found.basis}.",
    )
    counts = {"": found.incidents} | ({} if found.false_incidents is None else {" false": found.false_incidents})
    for kind, count in counts.items():
        say(
            f"Expect {count / found.days:,.1f}{kind} incidents a day."
            if found.days
            else f"It makes {count:,}{kind} incidents."
        )
    if not found.is_met:
        say("That is over the budget. Mark false alarms, allow them, or declare a period --quiet, and calibrate again.")
    say(f"Wrote {Thresholds.path(model)}. A running detector takes it up.")
