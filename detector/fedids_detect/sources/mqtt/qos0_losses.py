"""Estimates what is lost where the publisher uses QoS 0.

Such messages have no packet ids, so only the broker's own count of dropped messages shows a loss. That count is for all
its subscribers, and is put down to this one only just after a burst.
"""

import math
import time

from fedids_detect.mqtt.packets import Message
from fedids_detect.state.losses import Losses

BURST_MESSAGES = 500  # In one read. A broker drops only behind a backlog, and that arrives all at once.
_BURST_BYTES = 1 << 19  # Large messages fill the socket with fewer.
_MAX_REPORT_DELAY_S = 30  # Mosquitto publishes its count every 10 seconds.

_DROPPED = "messages that the broker dropped, for any of its subscribers, during a burst at QoS 0"
_AWAY = "the broker kept nothing that was published with QoS 0 while the detector was away; publish with QoS 1"


class Qos0Losses:
    """Reports the losses of one subscription.

    Attributes:
        is_in_use: Whether the latest record came at QoS 0. The subscription keeps this up to date.
    """

    def __init__(self, losses: Losses, *, is_in_use: bool) -> None:
        self._losses = losses
        self._last_burst_s = -math.inf
        self._broker_total: int | None = None
        self.is_in_use = is_in_use

    def begin_connection(self, *, is_loss_reported: bool) -> None:
        """Report the time without a connection as a loss, unless that `is_loss_reported` for another cause."""
        if self.is_in_use and not is_loss_reported:
            self._losses.add(_AWAY, None)
        self.is_in_use = False
        self._broker_total = None

    def note_read(self, messages: list[Message]) -> None:
        """Note whether the messages of one read are a burst."""
        sizes = [len(message.payload) for message in messages if not message.packet_id]
        if len(sizes) >= BURST_MESSAGES or sum(sizes) >= _BURST_BYTES:
            self._last_burst_s = time.monotonic()

    def note_broker_total(self, total: int) -> None:
        """Take the broker's count of all the messages that it has dropped since it started."""
        earlier = self._broker_total
        self._broker_total = total
        had_burst = self.is_in_use and time.monotonic() - self._last_burst_s < _MAX_REPORT_DELAY_S
        if had_burst and earlier is not None and total > earlier:
            self._losses.add(_DROPPED, total - earlier)
