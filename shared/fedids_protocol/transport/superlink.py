"""Flower's SuperLink inside the coordinator's process, as a Grid.

A message carries its blob inline and not as separate objects. That takes two HTTP requests a trip and not nine, and
a reply arrives whole or not at all.
"""

import base64
import logging
import os
import secrets
import threading
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from flwr.common import constant
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.constant import (
    FLEET_HTTP_PUBLIC_KEY_HEADER,
    FLEET_HTTP_SIGNATURE_HEADER,
    NOOP_FEDERATION_ID,
    TaskType,
)
from flwr.supercore.primitives.asymmetric import bytes_to_public_key, verify_signature
from flwr.superlink.main import create_app

from fedids_protocol import transport
from fedids_protocol.errors import ProtocolError


def caller_key(headers: Mapping[str, str]) -> str:
    """The public key that signed a call, as PEM. Flower checks this too, but only after reading the body."""
    try:
        key, signature = (
            base64.b64decode(headers[name]) for name in (FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER)
        )
        stamp = headers[constant.TIMESTAMP_HEADER]
        ahead_s = (datetime.fromisoformat(stamp) - datetime.now(UTC)).total_seconds()
        if not verify_signature(bytes_to_public_key(key), stamp.encode(), signature):
            raise ValueError
    except (KeyError, ValueError, TypeError) as error:
        raise ProtocolError("the call is not signed") from error
    if not -constant.TIMESTAMP_TOLERANCE < ahead_s < constant.SYSTEM_TIME_TOLERANCE:
        raise ProtocolError(
            f"the site's clock is {'ahead of' if ahead_s > 0 else 'behind'} the coordinator's; set both by NTP"
        )
    return key.decode()


class EmbeddedSuperLink(transport.PushPullGrid):
    """Holds one open message for each node, and gives it out on every poll until the reply is in."""

    def __init__(self) -> None:
        super().__init__()
        os.environ.pop("FLWR_DATABASE", None)  # In memory: the training's own checkpoints are what survives.
        logging.getLogger("flwr").setLevel(logging.CRITICAL)
        self.app = create_app()
        self.app.state.enable_supernode_auth = True
        self._state = self.app.state.linkstate_factory.state()
        self._lock = threading.RLock()
        self._open: dict[int, transport.Message] = {}
        self._replies: dict[str, transport.Message] = {}
        self._start_run()

    def node(self, key: str) -> int:
        with self._lock:
            known = self._state.get_node_id_by_public_key(key.encode())
            return int(
                known or self._state.create_node(constant.NOOP_FLWR_AID, constant.NOOP_ACCOUNT_NAME, key.encode(), 0)
            )

    def get_node_ids(self) -> list[int]:
        return list(self._state.get_nodes(self.run.run_id))

    def push_messages(self, messages: Iterable[transport.Message]) -> list[str]:
        """Withdraws whatever is still open, so a late reply finds no taker."""
        with self._lock:
            self._state.cleanup_run(self.run.run_id)
            self._open, self._replies = {message.metadata.dst_node_id: message for message in messages}, {}
            for message in self._open.values():
                transport.assign_id(message, secrets.token_hex(32))
            return [message.metadata.message_id for message in self._open.values()]

    def pull_messages(self, message_ids: Iterable[str]) -> list[transport.Message]:
        with self._lock:
            return [self._replies.pop(message_id) for message_id in message_ids if message_id in self._replies]

    def awaits(self, node: int) -> bool:
        return node in self._open

    def before_activation(self, node: int) -> None:
        self._state.deactivate_node(node)  # Flower would refuse a restarted site until it had missed its heartbeats.

    def before_poll(self, node: int) -> None:
        with self._lock:
            self.keep_alive()
            if message := self._open.get(node):
                message.metadata.delivered_at = ""
                message.metadata.__dict__["_run_id"] = self.run.run_id
                self._state.object_store.preregister(self.run.run_id, ObjectTree(object_id=message.metadata.message_id))
                self._state.store_message_ins(message)

    def after_reply(self, node: int) -> None:
        with self._lock:
            if message := self._open.get(node):
                message_id = message.metadata.message_id
                if reply_id := self._state.message_ins_id_to_message_res_id.get(message_id):
                    self._replies[message_id] = self._state.message_res_store[reply_id]
                    del self._open[node]

    def keep_alive(self) -> None:
        with self._lock:
            if not self._state.acknowledge_task_heartbeat(self.run.primary_task_id):
                self._state.cleanup_run(self.run.run_id)
                self._start_run()

    def _start_run(self) -> None:
        run_id = self._state.create_run(
            None, None, None, {}, NOOP_FEDERATION_ID, None, constant.NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        self.set_run(self._state.get_run_info(run_ids=[run_id])[0])
        self._state.claim_task(self.run.primary_task_id)
        self._state.activate_task(self.run.primary_task_id)
        transport.act_as(run_id, constant.SUPERLINK_NODE_ID)
