"""A site's calls to Flower's Fleet API. There is none for fetching an app, so no code can arrive."""

import ssl
from typing import Any

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.common.constant import HEARTBEAT_MAX_INTERVAL
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2, heartbeat_pb2
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import Node
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.protobuf.client import ProtobufRequestContext
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fedids_protocol import proxies
from fedids_protocol import transport as flower
from fedids_protocol.transport.paths import ACTIVATE, HEARTBEAT, POLL, REPLY

_TIMEOUT_S = 20


class LinkError(ConnectionError):
    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class Fleet:
    """Goes through the proxy that the environment names, if any, and trusts only the federation's authority."""

    def __init__(
        self,
        address: str,
        authority_pem: str,
        key: ec.EllipticCurvePrivateKey,
        max_bytes: int,
        http_transport: httpx.BaseTransport | None = None,
    ) -> None:
        """`http_transport` carries the calls in place of TLS over the network."""
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust.load_verify_locations(cadata=authority_pem)
        headers = {"content-type": PROTOBUF_MEDIA_TYPE, "accept": PROTOBUF_MEDIA_TYPE, "accept-encoding": "identity"}
        url = f"https://{address}"
        http_transport = http_transport or proxies.transport_to(url, verify=trust)
        self._http = httpx.Client(base_url=url, transport=http_transport, headers=headers, timeout=_TIMEOUT_S)
        proxy = proxies.proxy_for(url)
        self._route = f"{address} through the proxy {proxy.url}" if proxy else address  # Its URL has no password.
        self._address, self._key, self._max_bytes = address, key, max_bytes
        self._signer = NodeAuthHttpInterceptor(key, key.public_key())
        self.node_id = 0

    def connect(self) -> None:
        key = public_key_to_bytes(self._key.public_key())
        request = fleet_pb2.ActivateNodeRequest(public_key=key, heartbeat_interval=HEARTBEAT_MAX_INTERVAL)
        self.node_id = self._call(ACTIVATE, request, fleet_pb2.ActivateNodeResponse).node_id

    def send_heartbeat(self) -> None:
        request = heartbeat_pb2.SendNodeHeartbeatRequest(node=self._node, heartbeat_interval=HEARTBEAT_MAX_INTERVAL)
        self._call(HEARTBEAT, request, heartbeat_pb2.SendNodeHeartbeatResponse)

    def receive(self) -> flower.Message | None:
        """The coordinator holds this call for a few seconds if it has nothing to say."""
        response = self._call(POLL, fleet_pb2.PullMessagesRequest(node=self._node), fleet_pb2.PullMessagesResponse)
        if not response.messages_list:
            return None
        message = message_from_proto(response.messages_list[0])
        flower.act_as(message.metadata.run_id, self.node_id)
        return message

    def send(self, reply: flower.Message) -> None:
        flower.assign_id(reply, reply.object_id)
        tree = ObjectTree(object_id=reply.metadata.message_id)
        request = fleet_pb2.PushMessagesRequest(
            node=self._node, messages_list=[message_to_proto(reply)], message_object_trees=[tree]
        )
        self._call(REPLY, request, fleet_pb2.PushMessagesResponse)

    @property
    def _node(self) -> Node:
        return Node(node_id=self.node_id)

    def _call(self, path: str, request: Any, answer_type: Any) -> Any:
        call = ProtobufRequestContext(
            path, request, self._http.build_request("POST", path, content=request.SerializeToString())
        )
        body = bytearray()
        try:
            response = self._signer.intercept(call, lambda signed: self._http.send(signed.request, stream=True))
            try:
                for chunk in response.iter_raw():
                    body += chunk
                    if len(body) > self._max_bytes:
                        raise LinkError("a message is oversized: it is above max_message_mb in the site's policy")
            finally:
                response.close()
        except proxies.FAILURES as error:
            raise LinkError(self._cause(error)) from error
        if not response.is_success:
            raise LinkError(f"the coordinator refused: {body[:200].decode(errors='replace')}", response.status_code)
        try:
            return answer_type.FromString(bytes(body))
        except Exception as error:
            raise LinkError("the coordinator's answer is malformed") from error

    def _cause(self, error: Exception) -> str:
        if "CERTIFICATE_VERIFY_FAILED" not in str(error):
            return f"cannot reach {self._route} ({str(error) or type(error).__name__})"
        if "expired" in str(error) or "not yet valid" in str(error):
            return f"the certificate of {self._address} is out of date, or this machine's clock is wrong"
        return f"refused {self._address}: its certificate is not from the authority in this site's invitation"
