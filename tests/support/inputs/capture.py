"""A small packet capture, written as a file, for the tests that run real exporters."""

import socket
import struct

FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
CLIENT, SERVER = "192.0.2.1", "192.0.2.2"
START_S = 1_706_702_400
_STEP_S = 0.002
_ETHERNET = {CLIENT: b"\2\0\0\0\0\1", SERVER: b"\2\0\0\0\0\2"}


class Capture:
    def __init__(self):
        self._frames = []

    def tcp(self, at_s, ports, steps):
        """Each step is whether the client sends it, its flags, and the size of its payload."""
        next_number = {True: 1000, False: 5000}
        for step, (is_sent, flags, size) in enumerate(steps):
            numbers = next_number[is_sent], next_number[not is_sent] * bool(flags & ACK)
            header = struct.pack("!HHIIBBHHH", *(ports if is_sent else ports[::-1]), *numbers, 0x50, flags, 8192, 0, 0)
            self._ip(at_s + step * _STEP_S, is_sent, 6, header + bytes(size))
            next_number[is_sent] += size + bool(flags & (SYN | FIN))

    def session(self, at_s, ports):
        """Five packets of 212 bytes, and three of 150 back."""
        opening = [(True, SYN, 0), (False, SYN | ACK, 0), (True, ACK, 0)]
        closing = [(True, FIN | ACK, 0), (False, FIN | ACK, 0), (True, ACK, 0)]
        self.tcp(at_s, ports, [*opening, (True, PSH | ACK, 12), (False, PSH | ACK, 30), *closing])

    def udp(self, at_s, ports):
        for step, is_sent in enumerate((True, False)):
            header = struct.pack("!HHHH", *(ports if is_sent else ports[::-1]), 56, 0)
            self._ip(at_s + step * _STEP_S, is_sent, 17, header + bytes(48))

    def ping(self, at_s):
        for step, kind in enumerate((8, 0)):
            self._ip(at_s + step * _STEP_S, kind == 8, 1, struct.pack("!BBHHH", kind, 0, 0, 77, 1) + bytes(56))

    def arp(self, at_s):
        hosts = _ETHERNET[CLIENT] + socket.inet_aton(CLIENT) + bytes(6) + socket.inet_aton(SERVER)
        query = struct.pack("!HHBBH", 1, 0x800, 6, 4, 1) + hosts
        self._frames.append((at_s, b"\xff" * 6 + _ETHERNET[CLIENT] + b"\x08\x06" + query))

    def save(self, path):
        content = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)]
        for at_s, frame in sorted(self._frames):
            seconds, microseconds = divmod(round(at_s * 1e6), 10**6)
            content += [struct.pack("<IIII", START_S + seconds, microseconds, len(frame), len(frame)), frame]
        path.write_bytes(b"".join(content))

    def _ip(self, at_s, is_sent, protocol, payload):
        source, destination = (CLIENT, SERVER) if is_sent else (SERVER, CLIENT)
        header = struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(payload), 1, 0, 64, protocol, 0)
        packet = header + socket.inet_aton(source) + socket.inet_aton(destination) + payload
        self._frames.append((at_s, _ETHERNET[destination] + _ETHERNET[source] + b"\x08\0" + packet))
