"""How the synthetic devices and attackers behave. Each attack resembles some routine traffic, flow for flow."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Behaviour:
    protocol: str
    service: str
    ports: tuple[int, ...]
    gap_s: float
    bytes_sent: float
    bytes_back: float
    duration_s: float
    spread: float = 0.1  # Of the logarithm of the sizes.
    jitter: float = 0.02  # As a share of the gap.
    unanswered: float = 0.02
    local: bool = False
    sweeps: bool = False  # A new target for each flow.

    def varied(self, random: np.random.Generator) -> Self:
        pace, size = random.lognormal(0, 0.3, 2)
        return replace(
            self, gap_s=self.gap_s * pace, bytes_sent=self.bytes_sent * size, bytes_back=self.bytes_back * size
        )


_DNS = Behaviour("udp", "dns", (53,), 120, 40, 110, 0.02, spread=0.3, jitter=0.9, local=True)
_NTP = Behaviour("udp", "ntp", (123,), 256, 48, 48, 0.03, spread=0)
_CLOUD = Behaviour("tcp", "ssl", (443,), 90, 900, 3500, 0.6, spread=0.5, jitter=0.5)
_SHELL = Behaviour("tcp", "ssh", (22,), 300, 1800, 2200, 3, spread=0.4, jitter=0.9)

DEVICES = (
    (Behaviour("tcp", "modbus", (502,), 10, 12, 60, 0.02, local=True), _NTP),  # Controller
    (Behaviour("tcp", "dnp3_tcp", (20000,), 15, 30, 290, 0.05, local=True), _NTP, _SHELL),  # Substation terminal
    (Behaviour("tcp", "-", (2404,), 20, 22, 180, 0.04, local=True), _NTP),  # IEC 60870-5-104 relay
    (Behaviour("tcp", "-", (4059,), 60, 420, 90, 0.3), _DNS),  # Smart meter
    (Behaviour("tcp", "mqtt", (1883,), 20, 160, 8, 0.1), _DNS, _NTP),  # Thermostat
    (Behaviour("udp", "-", (5683,), 25, 70, 20, 0.05, unanswered=0.1), _DNS),  # CoAP sensor
    (Behaviour("tcp", "ssl", (443,), 40, 250_000, 4000, 6, spread=0.8, jitter=0.6), _DNS, _CLOUD),  # Camera
    (Behaviour("tcp", "http", (80,), 30, 300, 1200, 0.2, spread=0.3), _DNS, _CLOUD, _SHELL),  # Gateway
)

ATTACKS = {  # Name: behaviour, and share of the attack flows.
    "scan": (Behaviour("tcp", "-", (22, 23, 502, 2323), 0.2, 0, 0, 0.02, jitter=0.8, unanswered=0.9, sweeps=True), 0.3),
    "flood": (Behaviour("tcp", "http", (80,), 0.01, 300, 600, 0.2, jitter=0.9, unanswered=0.7), 0.35),
    "password": (Behaviour("tcp", "ssh", (22,), 2, 1500, 2000, 2.5, jitter=0.3), 0.17),
    "beacon": (Behaviour("tcp", "ssl", (443,), 8, 600, 1500, 0.5, spread=0.03), 0.12),
    "exfiltration": (Behaviour("tcp", "ssl", (443,), 4, 600_000, 4000, 8, spread=0.4, jitter=0.4), 0.06),
}
