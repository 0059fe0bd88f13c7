"""Synthetic IoT and smart-grid flows, as a labelled Zeek log. For demonstrations and load tests, never for claims."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as pacsv

from fedids.errors import InputError
from fedids.storage.atomic import replacing
from fedids_sim.synthetic.behaviours import ATTACKS, DEVICES, Behaviour

_START_S = 1_700_000_000.0
_SHIFT_FLOWS = 4_000  # Each kind of attack strikes about once in so many flows.
_ATTACK_SHARE = 0.15
_FIELDS = {
    "ts": "time", "uid": "string", "id.orig_h": "addr", "id.orig_p": "port", "id.resp_h": "addr", "id.resp_p": "port",
    "proto": "enum", "service": "string", "duration": "interval", "orig_bytes": "count", "resp_bytes": "count",
    "conn_state": "string", "local_orig": "bool", "local_resp": "bool", "missed_bytes": "count", "history": "string",
    "orig_pkts": "count", "orig_ip_bytes": "count", "resp_pkts": "count", "resp_ip_bytes": "count",
    "tunnel_parents": "set[string]", "label": "string", "detailed-label": "string",
}  # fmt: skip
_HEADER = (
    "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\tconn\n"
    "#open\t2023-11-14-22-13-20\n#fields\t{}\n#types\t{}\n"
).format("\t".join(_FIELDS), "\t".join(_FIELDS.values()))
_OUTSIDE = np.array([f"{net}.{host}" for net in ("198.51.100", "203.0.113") for host in range(1, 255)])  # RFC 5737


def generate(path: Path, flows: int, seed: int = 0, attacks: list[str] | None = None) -> None:
    """The seed also chooses the site's devices. `attacks` names those to include; by default all."""
    attacks = list(ATTACKS) if attacks is None else attacks
    if unknown := set(attacks) - set(ATTACKS):
        raise InputError(f"no attack is called {min(unknown)!r}; choose none, all or some of {', '.join(ATTACKS)}")
    options = pacsv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with replacing(path) as file:
        file.write(_HEADER.encode())
        for shift in _Network(seed).shifts(flows, attacks):
            pacsv.write_csv(pa.table(shift), file, options)


class _Network:
    def __init__(self, seed: int) -> None:
        self._random = random = np.random.default_rng(seed)
        self._prefix = f"10.{seed % 250}.0"
        kinds = random.choice(len(DEVICES), 6, replace=False)
        # Each device has its own pace and size of message.
        self._devices = [
            (behaviour.varied(random), host, _OUTSIDE[random.integers(20)])
            for host, kind in enumerate(np.resize(kinds, 24), 10)
            for behaviour in DEVICES[kind]
        ]
        self._next_s = np.array([_START_S + random.random() * device.gap_s for device, _, _ in self._devices])

    def shifts(self, flows: int, attacks: list[str]) -> Iterator[dict[str, np.ndarray]]:
        rate = sum(1 / device.gap_s for device, _, _ in self._devices)
        start_s, written = _START_S, 0
        while written < flows:
            size = min(_SHIFT_FLOWS, max(flows, 100))
            end_s = start_s + size * (1 - _ATTACK_SHARE * bool(attacks)) / rate
            parts = [self._routine(position, end_s) for position in range(len(self._devices))]
            parts += [self._attack(name, size, start_s, end_s) for name in attacks]
            columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            # Zeek writes a flow when it ends.
            order = np.argsort(columns["ts"] + columns["duration"], kind="stable")[: flows - written]
            columns = {name: values[order] for name, values in columns.items()}
            columns["uid"] = np.strings.add("Synthetic", np.arange(written, written + len(order)).astype(str))
            columns["ts"] = np.strings.mod("%.6f", columns["ts"])
            yield {name: columns[name] for name in _FIELDS}
            start_s, written = end_s, written + len(order)

    def _routine(self, position: int, end_s: float) -> dict[str, np.ndarray]:
        device, host, server = self._devices[position]
        count = max(0, int(np.ceil((end_s - self._next_s[position]) / device.gap_s)))
        times_s = self._next_s[position] + np.arange(count) * device.gap_s
        self._next_s[position] += count * device.gap_s
        return self._flows(device, times_s, host, np.full(count, f"{self._prefix}.2" if device.local else server), "-")

    def _attack(self, name: str, size: int, start_s: float, end_s: float) -> dict[str, np.ndarray]:
        random, (behaviour, share) = self._random, ATTACKS[name]
        behaviour = behaviour.varied(random)
        count = max(1, round(size * _ATTACK_SHARE * share))
        span_s = min(count * behaviour.gap_s, end_s - start_s)
        times_s = random.uniform(start_s, end_s - span_s + 1e-6) + np.arange(count) * span_s / count
        targets = random.choice(_OUTSIDE, count) if behaviour.sweeps else np.full(count, random.choice(_OUTSIDE))
        return self._flows(behaviour, times_s, int(random.integers(10, 34)), targets, name)

    def _flows(
        self, behaviour: Behaviour, times_s: np.ndarray, host: int, targets: np.ndarray, attack: str
    ) -> dict[str, np.ndarray]:
        random, count = self._random, len(times_s)
        tcp, answered = behaviour.protocol == "tcp", random.random(count) >= behaviour.unanswered
        sent, back = (
            np.rint(size * random.lognormal(0, behaviour.spread, count) * talks).astype(int)
            for size, talks in ((behaviour.bytes_sent, answered | (not tcp)), (behaviour.bytes_back, answered))
        )
        packets_sent = np.where(answered, 1 + 4 * tcp, 1) + sent // 1400 + back // 2800
        packets_back = answered * (1 + 3 * tcp + back // 1400 + sent // 2800)
        header_bytes = 52 if tcp else 28
        fixed = {"local_orig": "T", "local_resp": "T" if behaviour.local else "F", "missed_bytes": 0}
        fixed |= {"id.orig_h": f"{self._prefix}.{host}", "proto": behaviour.protocol, "tunnel_parents": "-"}
        fixed |= {"label": "Benign" if attack == "-" else "Malicious", "detailed-label": attack}
        return {name: np.full(count, value) for name, value in fixed.items()} | {
            "ts": times_s + random.uniform(0, behaviour.jitter * behaviour.gap_s, count),
            "id.orig_p": random.integers(32768, 61000, count),
            "id.resp_h": targets,
            "id.resp_p": random.choice(behaviour.ports, count),
            "service": np.where(answered, behaviour.service, "-"),
            "duration": (answered * behaviour.duration_s * random.lognormal(0, 0.4, count)).round(4),
            "orig_bytes": sent,
            "resp_bytes": back,
            "conn_state": np.where(answered, "SF", "S0"),
            "history": np.where(answered, "ShADadFf" if tcp else "Dd", "S" if tcp else "D"),
            "orig_pkts": packets_sent,
            "orig_ip_bytes": sent + packets_sent * header_bytes,
            "resp_pkts": packets_back,
            "resp_ip_bytes": back + packets_back * header_bytes,
        }
