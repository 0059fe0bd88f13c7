"""Failures of the exchange between the coordinator and the sites."""

from fedids.errors import FedidsError


class ProtocolError(FedidsError):
    """A message or a total cannot be accepted. The text quotes no site's data, so the other side may be shown it."""


class OutOfStepError(ProtocolError):
    """A site cannot answer this query, as after a restart, but could follow the stage from its beginning."""
