"""Raw requests, to prepare and inspect a broker without trusting any client."""

import io
import socket
import ssl
import struct
from contextlib import closing
from typing import Any

from harness import messages
from harness.broker import Broker, Node
from harness.messages import Message
from harness.sasl import Login

TIMEOUT_SECONDS = 60


class Connection:
    def __init__(self, broker: Broker | Node) -> None:
        node = broker.nodes[0] if isinstance(broker, Broker) else broker
        self._socket = socket.create_connection((node.host.address, node.port), TIMEOUT_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if node.authority:
            context = ssl.create_default_context(cafile=node.authority)
            self._socket = context.wrap_socket(self._socket, server_hostname=node.host.address)
        self._stream = self._socket.makefile("rb")
        self._correlation_id = 0
        if node.login:
            try:
                self._log_in(node.login)
            except Exception:
                self.close()
                raise

    def close(self) -> None:
        self._stream.close()
        self._socket.close()

    def send(self, api: str, version: int, request: Message) -> None:
        self._correlation_id += 1
        body = messages.layout(f"{api}Request", version)
        header = {
            "request_api_key": messages.api_key(api),
            "request_api_version": version,
            "correlation_id": self._correlation_id,
            "client_id": "interop",
        }
        frame = messages.layout("RequestHeader", 2 if body.flexible else 1).encode(header)
        self.send_frame(frame + body.encode(request))

    def send_frame(self, frame: bytes) -> None:
        self._socket.sendall(struct.pack(">i", len(frame)) + frame)

    def receive_frame(self) -> bytes:
        if not (size := self._stream.read(4)):
            raise ConnectionError("the broker closed the connection")
        return self._stream.read(int.from_bytes(size))

    def receive(self, api: str, version: int) -> Message:
        """The answer to the latest request. Raises ConnectionError if the broker hangs up."""
        frame = io.BytesIO(self.receive_frame())
        body = messages.layout(f"{api}Response", version)
        header_version = 1 if body.flexible and api != "ApiVersions" else 0
        header = messages.layout("ResponseHeader", header_version).decode(frame)
        if header["correlation_id"] != self._correlation_id:
            raise ValueError(f"expected the answer to {api} {version}, but got another")
        response = body.decode(frame)
        if frame.read():
            raise ValueError(f"the answer to {api} {version} has bytes left over")
        return response

    def _log_in(self, login: Login) -> None:
        def say(token: bytes) -> bytes:
            self.send("SaslAuthenticate", 2, {"auth_bytes": token})
            return bytes(checked(self.receive("SaslAuthenticate", 2))["auth_bytes"])

        self.send("SaslHandshake", 1, {"mechanism": login.mechanism})
        checked(self.receive("SaslHandshake", 1))
        opening = login.opening()
        challenge = say(opening)
        if login.mechanism != "PLAIN":
            proof, expected = login.proof(opening, challenge)
            if say(proof) != expected:
                raise ValueError(f"the broker does not know the credential of {login.user}")


def call(broker: Broker | Node, api: str, version: int, **request: Any) -> Message:
    with closing(Connection(broker)) as connection:
        connection.send(api, version, request)
        return connection.receive(api, version)


class BrokerError(Exception):
    def __init__(self, answer: Message) -> None:
        super().__init__(f"the broker answered {answer}")
        self.code: int = answer["error_code"]


def checked(answer: Message) -> Message:
    if answer["error_code"] != 0:
        raise BrokerError(answer)
    return answer
