"""Failures of a training that are nobody's input error."""


class ProtocolError(RuntimeError):
    """A message or a sum cannot be accepted. The text is safe to show to the other side."""


class OutOfStepError(ProtocolError):
    """A site cannot give this answer, as after a restart, but could follow the stage from its beginning."""
