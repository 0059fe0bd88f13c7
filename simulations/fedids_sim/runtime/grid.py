"""A Flower Grid whose nodes are ClientApps in this process."""

import itertools
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor, Future

from fedids_protocol import transport


class LocalGrid(transport.PushPullGrid):
    """Delivers each message by calling its node's ClientApp, with no network between them.

    Args:
        apps: By node id.
        workers: They run the calls, so that several sites can work at once.
    """

    def __init__(self, apps: Mapping[int, transport.ClientApp], workers: Executor) -> None:
        super().__init__()
        transport.act_as(self.run.run_id, transport.COORDINATOR_NODE)
        self._apps = apps
        self._workers = workers
        self._message_numbers = itertools.count()
        self._replies: dict[str, Future[transport.Message]] = {}

    def get_node_ids(self) -> list[int]:
        """List the nodes, all of which are always connected."""
        return list(self._apps)

    def push_messages(self, messages: Iterable[transport.Message]) -> list[str]:
        """Start work on each message, and return the ids under which their replies can be pulled."""
        message_ids = []
        for message in messages:
            message_id = str(next(self._message_numbers))
            transport.assign_id(message, message_id)
            node = message.metadata.dst_node_id
            context = transport.context_for(self.run.run_id, node)
            self._replies[message_id] = self._workers.submit(self._apps[node], message, context)
            message_ids.append(message_id)
        return message_ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[transport.Message]:
        """Wait for the replies to these messages. Each can be pulled once."""
        return [self._replies.pop(message_id).result() for message_id in message_ids]
