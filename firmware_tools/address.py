"""Network addresses as users type them."""

import socket
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

from csi_edge.errors import InputError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            parts = urlsplit(f"//{text.strip()}")
            if parts.hostname and parts.port is not None and not parts.path:
                return cls(parts.hostname, parts.port)
        except ValueError:
            pass
        raise InputError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:5500 or [::1]:5500")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def resolve(self) -> tuple[socket.AddressFamily, Any]:
        """Family and socket address. IPv4 wins, so both ends take `localhost` the same way."""
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_DGRAM)
        except (socket.gaierror, UnicodeError) as error:
            raise InputError(f"{self}: cannot find this host ({error})") from error
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return family, address
