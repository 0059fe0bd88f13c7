"""A Flower Grid whose nodes are ClientApps in this process."""

import itertools
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor, Future

from fedids_protocol import flower

RUN_ID = 1
COORDINATOR_NODE = 1


class LocalGrid(flower.Grid):
    def __init__(self, apps: Mapping[int, flower.ClientApp], workers: Executor) -> None:
        flower.act_as(RUN_ID, COORDINATOR_NODE)
        self._apps, self._workers = apps, workers
        self._run = flower.Run.create_empty(RUN_ID)
        self._ids = map(str, itertools.count())
        self._replies: dict[str, Future[flower.Message]] = {}

    def set_run(self, run: flower.Run) -> None:
        self._run = run

    @property
    def run(self) -> flower.Run:
        return self._run

    def create_message(
        self, content: flower.RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> flower.Message:
        return flower.Message(content, dst_node_id, message_type, group_id=group_id, ttl=ttl)

    def get_node_ids(self) -> list[int]:
        return list(self._apps)

    def push_messages(self, messages: Iterable[flower.Message]) -> list[str]:
        ids = []
        for message, message_id in zip(messages, self._ids, strict=False):
            flower.assign_id(message, message_id)
            node = message.metadata.dst_node_id
            self._replies[message_id] = self._workers.submit(
                self._apps[node], message, flower.context_for(RUN_ID, node)
            )
            ids.append(message_id)
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[flower.Message]:
        return [self._replies.pop(message_id).result() for message_id in message_ids]

    def send_and_receive(
        self, messages: Iterable[flower.Message], *, timeout: float | None = None
    ) -> list[flower.Message]:
        return self.pull_messages(self.push_messages(messages))
