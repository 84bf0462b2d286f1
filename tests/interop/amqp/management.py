"""In place of RabbitMQ's management API, for tests that have it list and drop their connections.

The clients connect through a relay, and it is the relay that drops them.
"""

import json
import re
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from amqp.servers import Address
from harness.broker import HOST

# amqp091-go's tests know no other.
PORT = 15672

_NAME = re.compile(rb"\x0fconnection_nameS\0\0\0(.)", re.DOTALL)


class _Link(socketserver.BaseRequestHandler):
    server: "_Relay"
    name = ""

    def handle(self) -> None:
        with socket.create_connection(self.server.target) as self._broker:
            self.server.links[str(id(self))] = self
            back = threading.Thread(target=self._copy, args=(self._broker, self.request))
            back.start()
            self._copy(self.request, self._broker)
            back.join()
            del self.server.links[str(id(self))]

    def drop(self) -> None:
        for end in (self._broker, self.request):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while data := source.recv(65536):
                if found := _NAME.search(data):
                    self.name = data[found.end() :][: ord(found[1])].decode()
                sink.sendall(data)
        self.drop()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    links: dict[str, _Link]


class _Relay(_Server):
    target: Address


class _Request(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        links = list(self.server.links.items())
        listed = [
            {"name": key, "client_properties": {"connection_name": it.name}} for key, it in links
        ]
        self.send_response(HTTPStatus.OK)
        self.end_headers()
        self.wfile.write(json.dumps(listed).encode())

    def do_DELETE(self) -> None:
        self.server.links[self.path.rpartition("/")[2]].drop()
        self.send_response(HTTPStatus.NO_CONTENT)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def managed(target: Address) -> Iterator[Address]:
    """Gives the relay's address. It fails if the port is taken, as by a real RabbitMQ."""
    with ExitStack() as stack:
        relay = stack.enter_context(_Relay((HOST, 0), _Link))
        api = stack.enter_context(_Server((HOST, PORT), _Request))
        # The tests call localhost, none of whose addresses may lead to anybody else.
        for *_, address in socket.getaddrinfo("localhost", PORT, type=socket.SOCK_STREAM):
            if ":" in str(address[0]):
                stack.enter_context(socket.socket(socket.AF_INET6)).bind(address)
        relay.target = target
        relay.links = api.links = {}
        for server in (relay, api):
            threading.Thread(target=server.serve_forever).start()
            stack.callback(server.shutdown)
        yield HOST, relay.socket.getsockname()[1]
