"""The private names of Flower that fedids relies on."""

import os
import subprocess
import sys

from fedids_protocol import transport


def test_messages_can_be_made_and_answered_outside_flowers_runtime():
    transport.act_as(run_id=7, node_id=1)
    message = transport.Message(transport.carrying(b"question"), 2, "train")
    transport.assign_id(message, "m1")
    reply = transport.Message(transport.carrying(b"answer"), reply_to=message)
    assert (reply.metadata.run_id, reply.metadata.reply_to_message_id, transport.blob_of(reply)) == (7, "m1", b"answer")


def test_telemetry_is_off_whatever_the_environment_says():
    program = (
        "import os, fedids_protocol.transport as f;"
        "print(f.telemetry.FLWR_TELEMETRY_ENABLED, os.environ['FLWR_DISABLE_UPDATE_CHECK'])"
    )
    environment = os.environ | {"FLWR_TELEMETRY_ENABLED": "1", "FLWR_DISABLE_UPDATE_CHECK": "0"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "0 1\n"
