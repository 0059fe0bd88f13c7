"""Which function answers which kind of query."""

from collections.abc import Callable, Mapping
from typing import Any

from fedids_client.engine.site_state import SiteState
from fedids_protocol.errors import ProtocolError
from fedids_protocol.query import Answer, Query

Handler = Callable[[SiteState, Any], Answer]  # The second argument is the query.


class Handlers:
    """A table of handlers. Each stage fills one, and `|` joins them.

    Attributes:
        by_query: The handler of each class of query.
    """

    def __init__(self, by_query: Mapping[type[Query[Any]], Handler[Any]] | None = None) -> None:
        self.by_query = dict(by_query or {})

    def __or__(self, other: "Handlers") -> "Handlers":
        return Handlers(self.by_query | other.by_query)

    def register(self, kind: type[Query[Answer]]) -> Callable[[Handler[Answer]], Handler[Answer]]:
        """Decorate the handler of a class of query. mypy checks that it returns that query's type of answer."""

        def add(handler: Handler[Answer]) -> Handler[Answer]:
            self.by_query[kind] = handler
            return handler

        return add

    def answer(self, site: SiteState, query: Query[Answer]) -> Answer:
        """The site's answer, in the clear.

        Raises:
            ProtocolError: No handler is registered for the query, or the query does not fit the site's state.
        """
        handler: Handler[Answer] | None = self.by_query.get(type(query))
        if handler is None:
            raise ProtocolError("it does not know this kind of query")
        return handler(site, query)
