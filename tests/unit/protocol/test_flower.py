"""The private names of Flower that fedids relies on."""

from fedids_protocol import transport


def test_messages_can_be_made_and_answered_outside_flowers_runtime():
    transport.act_as(run_id=7, node_id=1)
    message = transport.Message(transport.carrying(b"question"), 2, "train")
    transport.assign_id(message, "m1")
    reply = transport.Message(transport.carrying(b"answer"), reply_to=message)
    assert (reply.metadata.run_id, reply.metadata.reply_to_message_id, transport.blob_of(reply)) == (7, "m1", b"answer")
