"""A Flower Grid whose nodes are ClientApps in this process."""

import itertools
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor, Future

from fedids_protocol import transport


class LocalGrid(transport.PushPullGrid):
    def __init__(self, apps: Mapping[int, transport.ClientApp], workers: Executor) -> None:
        super().__init__()
        transport.act_as(self.run.run_id, transport.COORDINATOR_NODE)
        self._apps, self._workers = apps, workers
        self._ids = map(str, itertools.count())
        self._replies: dict[str, Future[transport.Message]] = {}

    def get_node_ids(self) -> list[int]:
        return list(self._apps)

    def push_messages(self, messages: Iterable[transport.Message]) -> list[str]:
        ids = []
        for message, message_id in zip(messages, self._ids, strict=False):
            transport.assign_id(message, message_id)
            node = message.metadata.dst_node_id
            self._replies[message_id] = self._workers.submit(
                self._apps[node], message, transport.context_for(self.run.run_id, node)
            )
            ids.append(message_id)
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[transport.Message]:
        return [self._replies.pop(message_id).result() for message_id in message_ids]
