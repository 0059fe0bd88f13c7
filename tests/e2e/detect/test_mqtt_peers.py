"""The MQTT client, against paho and Mosquitto."""

import random
import socket
import threading
from contextlib import suppress

import pytest
from paho.mqtt import client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from detector_rig import Mosquitto, needs_mosquitto
from fedids_detect.mqtt.broker import Broker
from fedids_detect.mqtt.client import Client
from processes import wait_for

SIZES = (0, 1, 120, 127, 128, 16_380, 16_384, 2_100_000)  # Around each length at which a packet's header grows.


def received(client, count):
    messages = []
    wait_for(lambda: messages.extend(client.receive(0.05)) or len(messages) >= count, 30)
    return messages


@needs_mosquitto
def test_messages_of_any_size_pass_to_and_from_paho(tmp_path):
    payloads, heard = [random.Random(size).randbytes(size) for size in SIZES], []
    with Mosquitto(tmp_path) as broker:
        client = Client(Broker(f"mqtt://127.0.0.1:{broker.port}/in", None))
        client.subscribe("in")
        paho = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        paho.on_message = lambda _, __, message: heard.append(message.payload)
        paho.connect("127.0.0.1", broker.port)
        paho.loop_start()
        paho.subscribe("über", 1)
        properties = Properties(PacketTypes.PUBLISH)
        properties.UserProperty = ("site", "x" * 200)
        for payload in payloads:
            paho.publish("in", payload, 1, properties=properties)
        assert [message.payload for message in received(client, len(SIZES))] == payloads
        client.publish("über", payloads)
        wait_for(lambda: len(heard) == len(SIZES), 30)
        paho.loop_stop()
    assert heard == payloads


def relay_only_mqtt_3(listener, port, refusal):
    """Stands before a broker, and turns MQTT 5 away as an older one does."""

    def pump(source, target):
        with suppress(OSError):
            while content := source.recv(1 << 16):
                target.sendall(content)

    with listener.accept()[0] as first:
        assert b"MQTT\x05" in first.recv(1000)
        first.sendall(refusal)
    with listener.accept()[0] as second, socket.create_connection(("127.0.0.1", port)) as upstream:
        threading.Thread(target=pump, args=(upstream, second), daemon=True).start()
        pump(second, upstream)


@needs_mosquitto
@pytest.mark.parametrize("refusal", [b"\x20\x02\x00\x01", b""])
def test_a_broker_without_mqtt_5_still_works(tmp_path, refusal):
    payloads = [b"%d" % number for number in range(15)]
    with Mosquitto(tmp_path) as broker, socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay_only_mqtt_3, args=(listener, broker.port, refusal), daemon=True).start()
        client = Client(Broker(f"mqtt://127.0.0.1:{listener.getsockname()[1]}/t", None), "session")
        client.subscribe("t")
        client.publish("t", payloads)
        assert not client.is_version_5
        assert [message.payload for message in received(client, len(payloads))] == payloads
        client.close()
