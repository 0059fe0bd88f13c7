"""How often a running detector looks around, and how long it waits."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    tick_s: float = 1.0  # Between looks at the model and the allowlist, and between saves of its health.
    send_retry_s: float = 2.0  # Before an output that failed is tried again.
    scan_s: float = 0.25  # Between looks for new and rotated logs, at least.
    missing_log_s: float = 5.0  # For which a log may be out of sight, as while it is moved or packed.
