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


class PushPullGrid(Grid):
    """The parts of a Grid that fedids has no use for, since it only pushes and pulls."""

    def __init__(self) -> None:
        self._run = Run.create_empty(1)

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, group_id=group_id, ttl=ttl)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        raise NotImplementedError("use push_messages and pull_messages, which let the caller keep its own deadlines")


def carrying(blob: bytes) -> RecordDict:
    """One blob a message, because each further record costs Flower more HTTP requests."""
    return RecordDict({"fedids": ConfigRecord({"blob": blob})})


def blob_of(message: Message) -> bytes:
    blob = message.has_content() and message.content.config_records.get("fedids", ConfigRecord()).get("blob")
    if not isinstance(blob, bytes):
        raise ProtocolError("a message is malformed (it carries no blob)")
    return blob


def context_for(run_id: int, node_id: int) -> Context:
    return Context(run_id, node_id, {}, RecordDict(), {})


def act_as(run_id: int, node_id: int) -> None:
    """Let this process make messages outside Flower's runtime."""
    TaskIdentity.task_id, TaskIdentity.run_id, TaskIdentity.node_id = 1, run_id, node_id


def assign_id(message: Message, message_id: str) -> None:
    message.metadata.__dict__["_message_id"] = message_id
