"""`fedids calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fedids.choices import Choices
from fedids_cli.data_options import takes_data_options
from fedids_cli.options import Allow, ModelFile

if TYPE_CHECKING:
    from fedids_detect.calibration.calibrate import CalibrationResult

_REFUSED = dict.fromkeys(
    ("drop", "keep", "only", "text", "time", "entity", "as_flows"), "the model decides how the columns are read"
) | {"memory_mb": "a calibration streams the records, and samples none"}


@takes_data_options(refused=_REFUSED)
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
    *,
    choices: Choices,
) -> None:
    """Set this site's own threshold, beside the model file, and say how many incidents to expect."""
    from fedids.model.site_thresholds import SiteThresholds
    from fedids_cli.terminal import say
    from fedids_detect.calibration import calibrate as calibration

    request = calibration.CalibrationOptions(budget, incidents_a_day, quiet or (), state, allow)
    found = calibration.calibrate(model, files, choices, request)
    span = "" if found.days is None else f", which cover {found.days:.3g} days"
    thresholds = found.alert_thresholds
    say(
        *found.notes,
        f"Replayed {found.records:,} records{span}.",
        f"The threshold is {thresholds.threshold:.6g}, for a budget of {thresholds.budget * 100:.3g}% of benign"
        f" records. It rests on {found.basis}.",
        *thresholds.caveats(),
        *_incidents(found),
    )
    if not found.is_met:
        say("That is over the budget. Mark false alarms, allow them, or declare a period --quiet, and calibrate again.")
    say(f"Wrote {SiteThresholds.path(model)}. A running detector takes it up.")


def _incidents(found: "CalibrationResult") -> list[str]:
    from fedids_detect.calibration.forecast import MIN_HOURS

    false = None if found.false == found.every else found.false
    among_benign = "" if false is None else f", and those known to be benign make {false.incidents:,}"
    lines = [f"At that threshold, these records make {found.every.incidents:,} incidents{among_benign}."]
    for kind, count in (("incidents", found.every), ("false incidents", false)):
        if count and (forecast := count.forecast):
            lines.append(
                f"Expect {forecast.low:,} to {forecast.high:,} {kind} a day, on nine days in ten."
                f" These logs had {forecast.mean:,.1f} a day."
            )
    if found.days is not None and not found.every.forecast:
        lines.append(
            f"The logs are too short for a forecast of incidents a day: they cover {found.days * 24:.1f} hours, and it"
            f" takes {MIN_HOURS}. Other hours may bring many more, so calibrate again on a day or more."
        )
    return lines
