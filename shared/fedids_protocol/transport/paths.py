"""The only calls of Flower's Fleet API that a site makes, and that the coordinator's port serves."""

ACTIVATE = "/v1/fleet/activate-node"
HEARTBEAT = "/v1/fleet/send-node-heartbeat"
POLL = "/v1/fleet/pull-messages"
REPLY = "/v1/fleet/push-messages"
