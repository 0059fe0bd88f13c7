"""An alert counts as sent only when its output took it."""

import json
import re
import socket
import threading
import time
import xml.etree.ElementTree as ElementTree

import pytest

from detector_rig import alert_in
from fedids_detect.incidents.alarm import Severity
from fedids_detect.outputs.sinks import AlertLine, open_sink
from guides import ROOT


@pytest.fixture
def udp():
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(30)
        yield receiver


def test_one_refused_datagram_is_noticed(udp):
    sink = open_sink(f"syslog://127.0.0.1:{udp.getsockname()[1]}", None, afresh=False)
    udp.connect(udp.getsockname())  # The port stays taken, and the kernel refuses everybody else's datagrams.
    with pytest.raises(OSError, match="refused"):
        sink.send([AlertLine(Severity.HIGH, b"{}")], may_be_repeat=False)


def test_a_refusal_that_comes_late_has_the_lines_sent_again(udp):
    sink = open_sink(f"syslog://127.0.0.1:{udp.getsockname()[1]}", None, afresh=False)
    sink.send([AlertLine(Severity.HIGH, b'{"id":1}')], may_be_repeat=False)
    udp.recv(1000)
    address = udp.getsockname()
    udp.close()
    sink._socket.send(b"")  # Loopback refuses at once, so this stands in for a distant machine's late answer.
    with pytest.raises(OSError, match="refused"):
        sink.check()
    with socket.socket(type=socket.SOCK_DGRAM) as again:
        again.bind(address)
        again.settimeout(30)
        sink.check()
        assert alert_in(again.recv(1000)) == {"id": 1}


def test_each_address_of_a_name_is_tried(udp, monkeypatch):
    with socket.socket(type=socket.SOCK_DGRAM) as refusing:
        refusing.bind(("127.0.0.1", 0))
        refusing.connect(refusing.getsockname())
        found = [(socket.AF_INET, socket.SOCK_DGRAM, 0, "", each.getsockname()) for each in (refusing, udp)]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
        sink = open_sink(f"syslog://127.0.0.1:{udp.getsockname()[1]}", None, afresh=True)
        sink.send([AlertLine(Severity.HIGH, b'{"id":1}')], may_be_repeat=False)
    assert alert_in(udp.recv(1000)) == {"id": 1}


def test_datagrams_are_paced_so_that_their_receiver_can_keep_up(udp):
    lines, start_s = [AlertLine(Severity.HIGH, b'{"id":%d}' % number) for number in range(100)], time.monotonic()
    open_sink(f"syslog://127.0.0.1:{udp.getsockname()[1]}", None, afresh=False).send(lines, may_be_repeat=False)
    assert time.monotonic() - start_s >= 0.1
    assert [alert_in(udp.recv(1000))["id"] for _ in lines] == list(range(100))


@pytest.mark.parametrize("letter", ["x", "\N{GRINNING FACE}"])
def test_an_overlong_alert_arrives_shortened_and_blocks_nothing(udp, letter):
    long = {"src_ip": "10.0.0.1", "app_proto": letter * 70_000, "alert": {"reasons": [letter * 70_000] * 3}}
    sink = open_sink(f"syslog://127.0.0.1:{udp.getsockname()[1]}", None, afresh=False)
    sink.send(
        [AlertLine(Severity.HIGH, json.dumps(long).encode()), AlertLine(Severity.HIGH, b'{"next":1}')],
        may_be_repeat=False,
    )
    first, second = udp.recv(1 << 16), udp.recv(1 << 16)
    assert len(first) < 8096
    assert (alert_in(first)["src_ip"], alert_in(first)["app_proto"][:16]) == ("10.0.0.1", letter * 16)
    assert alert_in(second) == {"next": 1}


def test_lines_that_a_tcp_receiver_leaves_unread_are_not_counted_as_sent(tcp):
    def hang_up():
        with tcp.accept()[0] as connection:
            connection.recv(1)

    tcp.listen()
    sink = open_sink(f"syslog+tcp://127.0.0.1:{tcp.getsockname()[1]}", None, afresh=False)
    threading.Thread(target=hang_up, daemon=True).start()
    with pytest.raises(OSError, match=r"reset|not connected"):
        sink.send([AlertLine(Severity.HIGH, b"{}")], may_be_repeat=False)


def test_wazuh_has_a_json_decoder_for_the_program_that_syslog_names(udp):
    open_sink(f"syslog://127.0.0.1:{udp.getsockname()[1]}", None, afresh=False).send(
        [AlertLine(Severity.HIGH, b"{}")], may_be_repeat=False
    )
    program = re.fullmatch(r"<130>\w{3} [ \d]\d \d\d:\d\d:\d\d \S+ (\S+): \{\}", udp.recv(1000).decode())[1]
    decoder = ElementTree.parse(ROOT / "deploy/wazuh-decoders.xml").getroot()
    assert re.search(decoder.findtext("program_name"), program)
    assert (decoder.get("name"), decoder.findtext("plugin_decoder")) == ("json", "JSON_Decoder")
