"""The console's one page, from the facts that `fedids status --json` gives."""

import time
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from fedids_report import summary
from fedids_report.templates import TEMPLATES

_HOURS = 24
_MAX_SERIES = 200


def render(facts: dict[str, Any]) -> str:
    series: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * _HOURS)
    for count in facts["alerts_by_hour"]:
        if 0 <= (hours_ago := int(time.time() // 3600 - count["hour_s"] // 3600)) < _HOURS:
            series[count["site"], count["class"]][-1 - hours_ago] = count["alerts"]
    busiest = sorted(series.items(), key=lambda pair: -sum(pair[1]))[:_MAX_SERIES]
    waits_at = [site for model in facts["models"] for site in model["waits_at"]]
    return TEMPLATES.get_template("console.html.jinja").render(
        facts, series=sorted(busiest), waits_at=waits_at, summary=summary, when=_when, model_state=model_state
    )


def model_state(model: dict[str, Any]) -> str:
    states = ["adopted"] if model["adopted"] else []
    if model["waits_at"]:
        states.append(f"waits for approval at {', '.join(model['waits_at'])}")
    if model["refused_by"]:
        states.append(f"refused by {', '.join(model['refused_by'])}")
    return "; ".join(states) or "not adopted"


def _when(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M} UTC"
