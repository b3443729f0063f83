"""Serves the page, and what the page and Prometheus ask for.

Nothing is queued for a browser: one that is slow or stuck only sees fewer states.
"""

import ipaddress
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from socketserver import TCPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from csi_edge.errors import InputError
from csi_edge.firmware_tools.address import Address

MAX_CONNECTIONS = 16
PATIENCE_S = 5.0  # with a browser that neither sends nor reads
_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/shift.js": ("shift.js", "text/javascript"),
    "/text.js": ("text.js", "text/javascript"),
    "/charts.js": ("charts.js", "text/javascript"),
}
# The browser is to run the page's own scripts and style, and to load nothing else.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "frame-ancestors 'none'"
)

Query = dict[str, str]


class Route(NamedTuple):
    answer: Callable[[Query], bytes | None]  # None is not found
    content_type: str = "application/json"


class WebServer(ThreadingHTTPServer):
    """Serves on a thread of its own until it is closed. The routes are called on others."""

    request_queue_size = 4 * MAX_CONNECTIONS

    def __init__(self, address: Address, routes: dict[str, Route], names: Sequence[str]) -> None:
        """`names` are host names to answer to, beside the machine's own."""
        self.routes = routes | {path: _static(*each) for path, each in _FILES.items()}
        self.turned_away = 0
        machine = socket.gethostname()
        own = "localhost", address.host, machine, f"{machine}.local"
        self._names = {name.lower().removesuffix(".") for name in (*own, *names)}
        self._connections: dict[Any, None] = {}  # the oldest first
        self.address_family, local = address.resolve()
        try:
            super().__init__(local, _Handler)
        except OSError as error:
            raise InputError(f"{address}: cannot serve there: {error.strerror}") from error
        self.address = Address(address.host, self.socket.getsockname()[1])
        threading.Thread(target=self.serve_forever, args=(0.2,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own would wait for a DNS lookup

    def is_own_name(self, host: str) -> bool:
        """A foreign site can point its name at us (DNS rebinding), but not an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name.removesuffix(".") in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False

    def process_request(self, request: Any, client_address: Any) -> None:
        """The oldest connection makes way, so that stuck browsers cannot keep others out."""
        for oldest in list(self._connections)[: -MAX_CONNECTIONS + 1]:
            self._connections.pop(oldest, None)
            self.turned_away += 1
            with suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        self._connections[request] = None
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self._connections.pop(request, None)
        super().close_request(request)


class _Handler(BaseHTTPRequestHandler):
    server: WebServer
    timeout = PATIENCE_S

    def handle(self) -> None:
        with suppress(OSError):  # the browser has left
            super().handle()

    def do_GET(self) -> None:
        host, origin = self.headers.get("Host", ""), self.headers.get("Origin")
        path, _, query = self.path.partition("?")
        if not self.server.is_own_name(host):
            # Prometheus shows only this line of the answer.
            advice = "use the IP address, or allow the name with csi-live --web-name NAME"
            self.send_error(HTTPStatus.FORBIDDEN, f"Unknown host name; {advice}")
        elif origin not in (None, f"http://{host}"):
            self.send_error(HTTPStatus.FORBIDDEN, "Other sites may not read this")
        elif (route := self.server.routes.get(path)) and (
            body := route.answer(dict(parse_qsl(query)))
        ):
            self._reply(route.content_type, body)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _reply(self, kind: str, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not worth a line each."""


def _static(name: str, content_type: str) -> Route:
    content = files(__package__).joinpath("static", name).read_bytes()
    return Route(lambda _: content, f"{content_type}; charset=utf-8")
