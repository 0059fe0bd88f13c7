"""Where records come from. Each source keeps its place in the store, in the transaction that holds their results."""

from pathlib import Path

from fedids_detect.model_choice import ModelChoice
from fedids_detect.mqtt.broker import Broker
from fedids_detect.sources.base import Source
from fedids_detect.sources.mqtt.source import MqttSource
from fedids_detect.sources.pipe import PipeSource
from fedids_detect.sources.tail.follower import FileSource
from fedids_detect.state.losses import Losses
from fedids_detect.state.store import Store
from fedids_detect.timing import Timing

__all__ = ["Source", "open_source"]


def open_source(
    name: str,
    store: Store,
    choice: ModelChoice,
    losses: Losses,
    timing: Timing,
    *,
    follow: bool,
    authority: Path | None,
) -> Source:
    if Broker.is_named_by(name):
        return MqttSource(Broker(name, authority), store, choice.check_schema, losses)
    path = Path("/dev/stdin" if name == "-" else name)
    if name == "-" or (path.exists() and not path.is_file() and not path.is_dir()):
        return PipeSource(name, choice.check_schema)
    return FileSource(path, store, choice, losses, timing, follow=follow)
