"""The only package that imports Flower: its telemetry is off first, and its private names stay here."""

import os
from collections.abc import Iterable

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.serverapp import Grid, ServerApp
from flwr.supercore import telemetry
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from fedids_protocol.errors import ProtocolError

__all__ = ["ClientApp", "Context", "Grid", "Message", "RecordDict", "Run", "ServerApp"]

telemetry.FLWR_TELEMETRY_ENABLED = "0"  # The host program may have imported Flower before us.

COORDINATOR_NODE: int = SUPERLINK_NODE_ID
_RECORD = "fedids"
_BLOB = "blob"


class PushPullGrid(Grid):
    """A base for Grids that only push and pull messages. It fills in the rest of Flower's interface."""

    def __init__(self) -> None:
        self._run = Run.create_empty(1)

    def set_run(self, run: Run) -> None:
        """Send all further messages in this Flower run."""
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        """Flower's older way to construct a `Message`."""
        return Message(content, dst_node_id, message_type, group_id=group_id, ttl=ttl)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        """Not supported."""
        raise NotImplementedError("use push_messages and pull_messages, which let the caller keep its own deadlines")


def carrying(blob: bytes) -> RecordDict:
    """The content of a message with this blob. There is only one, since each further record costs HTTP requests."""
    return RecordDict({_RECORD: ConfigRecord({_BLOB: blob})})


def blob_of(message: Message) -> bytes:
    """The blob that `carrying` put into a message.

    Raises:
        ProtocolError: There is none.
    """
    records = message.content.config_records if message.has_content() else {}
    blob = records.get(_RECORD, ConfigRecord()).get(_BLOB)
    if not isinstance(blob, bytes):
        raise ProtocolError("a message is malformed (it carries no blob)")
    return blob


def context_for(run_id: int, node_id: int) -> Context:
    """An empty context for a call of a Flower app. fedids keeps its state elsewhere."""
    return Context(run_id, node_id, node_config={}, state=RecordDict(), run_config={})


def act_as(run_id: int, node_id: int) -> None:
    """Let this process construct messages outside Flower's runtime, as this node."""
    TaskIdentity.task_id = 1
    TaskIdentity.run_id = run_id
    TaskIdentity.node_id = node_id


def assign_id(message: Message, message_id: str) -> None:
    """Give a message the ID that Flower's runtime would otherwise give it."""
    message.metadata.__dict__["_message_id"] = message_id
