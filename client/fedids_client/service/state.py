"""What a running site tells `fedids status`."""

from fedids.stored import Stored


class Connection(Stored):
    is_connected: bool
    line: str
