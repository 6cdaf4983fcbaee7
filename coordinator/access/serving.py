"""Chooses the broker and the account for `coordinator serve`, and starts the embedded broker if needed."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coordinator.access.accounts import AccessFolder, Roster, check_access
from shared.errors import InputError
from shared.mqtt.address import Address
from shared.mqtt.credentials import Credentials, load_certificate, load_credentials


@contextmanager
def open_broker(
    run: Path,
    *,
    url: str | None = None,
    listen: str | None = None,
    credentials_file: Path | None = None,
    fleet: str | None = None,
    allow_anonymous: bool = False,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
) -> Iterator[tuple[Address, Credentials, str]]:
    """Yields the address, credentials and fleet for the broker at `url`, or else for an embedded one."""
    check_access(run)
    roster = Roster(run)
    enrolled = roster.fleet is not None
    credentials = load_credentials(credentials_file or (AccessFolder(run).coordinator if enrolled else None))
    if credentials.name:
        raise InputError(f"{credentials_file}: these are the credentials of robot {credentials.name!r}")
    _, fleet = credentials.identity(None, fleet or roster.fleet)
    if url:
        if listen or allow_anonymous or tls_cert or tls_key:
            raise InputError(
                "--listen, --allow-anonymous and --tls-* set up the embedded broker: drop --broker"
            )
        yield Address.parse(url), credentials, fleet
        return
    if enrolled and allow_anonymous:
        raise InputError(f"{run} has enrolled robots, and --allow-anonymous would let anyone pose as them")

    from coordinator.broker.embedded import embedded_broker  # Only this case pays for amqtt's memory.

    tls = _server_tls(tls_cert, tls_key)
    host, port = _parse_listen(listen or f"127.0.0.1:{8883 if tls else 1883}")
    accounts = roster if enrolled else None
    with embedded_broker(host, port, roster=accounts, allow_anonymous=allow_anonymous, tls=tls) as address:
        yield address, credentials, fleet


def _parse_listen(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535 or "/" in host:
        raise InputError(f"--listen takes HOST:PORT, such as 127.0.0.1:1883 or 0.0.0.0:1883, not {listen!r}")
    return host.strip("[]"), int(port)


def _server_tls(cert_file: Path | None, key_file: Path | None) -> ssl.SSLContext | None:
    if cert_file is None:
        if key_file:
            raise InputError("--tls-key needs --tls-cert")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    load_certificate(context, cert_file, key_file)
    return context
