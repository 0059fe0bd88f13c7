"""The MQTT client's parts, against a stream in pieces and a model of a broker's numbering."""

import random
import socket
import threading

from hypothesis import given
from hypothesis import strategies as st

from fedids_detect.mqtt import packets
from fedids_detect.mqtt.packets import Message
from fedids_detect.sources.mqtt.numbering import Numbering
from fedids_detect.state.store import Store

SIZES = (0, 1, 120, 127, 128, 16_380, 16_384)  # Around each length at which a packet's header grows.


@given(st.lists(st.sampled_from(SIZES), max_size=8), st.randoms(use_true_random=False))
def test_packets_do_not_depend_on_how_the_stream_is_cut(sizes, chance):
    stream = b"".join(packets.publish(at + 1, b"\0", "t", bytes([at]) * size) for at, size in enumerate(sizes))
    buffer, found = bytearray(), []
    while stream:
        cut = chance.choice([1, 2, 3, 100, 20_000])
        buffer += stream[:cut]
        stream = stream[cut:]
        found += [packets.as_message(packet, has_properties=True) for packet in packets.take_packets(buffer)]
    assert found == [Message(b"t", bytes([at]) * size, at + 1, False, False) for at, size in enumerate(sizes)]


def test_a_server_of_another_kind_is_named_as_such(run, flow_model):
    def answer():
        with listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n" * 9)
            connection.recv(1000)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        status, _, error = run(f"detect {flow_model} mqtt://127.0.0.1:{listener.getsockname()[1]}/flows")
    assert (status, error.endswith("it does not speak MQTT\n")) == (2, True)


def message(position, *, is_resent=False):
    """All have one payload, so that only their numbers tell them apart."""
    return Message(b"t", b"same", position % 65_535 + 1, is_resent, False)


@given(st.integers(0, 10**6))
def test_every_message_is_taken_once_or_counted_as_dropped(seed):
    chance, store = random.Random(seed), Store(None)
    position = chance.choice([0, 65_000])
    unacknowledged, sent, taken, dropped, counted = [], 0, 0, 0, 0
    for connection in range(8):
        numbering = Numbering(store)
        numbering.begin_connection(has_session=connection > 0)
        numbering.trust()
        fresh = list(range(position, position := position + chance.randint(1, 200)))
        arriving = [message(at, is_resent=True) for at in unacknowledged] + [message(at) for at in fresh]
        unacknowledged, sent = unacknowledged + fresh, sent + len(fresh)
        is_killed = 0 < connection < 7 and chance.random() < 0.5
        stored = chance.randint(0, len(arriving)) if is_killed else len(arriving)
        taken += sum(numbering.accept(each) for each in arriving[:stored])
        counted += numbering.take_dropped()
        numbering.save()
        unacknowledged = unacknowledged[chance.randint(0, stored) :]
        if connection < 7 and chance.random() < 0.4:
            gap = chance.choice([1, 700, 7_000])
            position, dropped = position + gap, dropped + gap
    assert (taken, counted) == (sent, dropped)


def test_a_broker_that_reuses_its_lowest_numbers_is_not_taken_to_drop():
    numbering = Numbering(Store(None))
    for position in [*range(300), *range(150), *range(300, 400)]:
        assert numbering.accept(message(position))
        assert numbering.take_dropped() == 0
