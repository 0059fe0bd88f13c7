"""The only calls that a site makes, and that the coordinator's port serves."""

# fedids' own, and never changes. It has no body: the two sides only exchange their protocol numbers, in headers.
HANDSHAKE = "/fedids/handshake"

# Flower's Fleet API.
ACTIVATE = "/v1/fleet/activate-node"
HEARTBEAT = "/v1/fleet/send-node-heartbeat"
POLL = "/v1/fleet/pull-messages"
REPLY = "/v1/fleet/push-messages"
