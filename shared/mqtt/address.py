"""A broker's address, and its form as a URL."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from typing_extensions import Self

from shared.errors import InputError

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
_USUAL_PATH = "/mqtt"


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    tls: bool = False
    websocket_path: str | None = None  # None means MQTT directly over TCP.

    @classmethod
    def parse(cls, url: str) -> Self:
        if "@" in url or "?" in url:  # The message does not quote the URL, which may hold a secret.
            raise InputError(
                "a broker URL takes no user, password or query: give them with --credentials FILE"
            )
        wrong = InputError(
            f"{url!r} is not a broker URL such as mqtt://host:1883, mqtts://host:8883 or wss://host/mqtt"
        )
        try:
            parts = urlsplit(url.strip())
            host, port = parts.hostname or "", parts.port
            host.encode("idna")
        except ValueError:
            raise wrong from None
        path = (parts.path or _USUAL_PATH) if parts.scheme in ("ws", "wss") else None
        path_fits = re.fullmatch("[!-~]+" if path else "/*", path or parts.path)
        if parts.scheme not in _DEFAULT_PORTS or not host or port == 0 or not path_fits or parts.fragment:
            raise wrong
        return cls(host, port or _DEFAULT_PORTS[parts.scheme], parts.scheme in ("mqtts", "wss"), path)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        scheme = ("ws" if self.websocket_path else "mqtt") + "s" * self.tls
        return f"{scheme}://{host}:{self.port}{self.websocket_path or ''}"
