"""The inputs of a detector, and the choice between them by the argument INPUT."""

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
    """Open an input.

    Args:
        name: A file, a folder, a named pipe, `-` or a broker's URL.
        store: Where the source keeps its position.
        choice: The model, which decides which rows are wanted.
        losses: Where the source reports input that it knows to be lost.
        timing: Its intervals.
        follow: Whether to go on reading as a file or folder grows. Pipes and brokers are always live.
        authority: The certificate authority of a broker that uses TLS.

    Raises:
        InputError: If the input does not exist, or cannot be reached.
    """
    if Broker.is_named_by(name):
        return MqttSource(Broker(name, authority), store, choice.check_schema, losses)
    path = Path(name)
    is_special_file = path.exists() and not path.is_file() and not path.is_dir()
    if name == "-" or is_special_file:
        return PipeSource(name, choice.check_schema)
    return FileSource(path, store, choice, losses, timing, follow=follow)
