"""The password and certificates for a broker. They come from a file or the environment, never a flag."""

import json
import logging
import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path

import msgspec
import tomli

from shared.errors import InputError, did_you_mean
from shared.mqtt.topics import DEFAULT_FLEET
from shared.reading import read_text

VERSION = 1
_FILE_KEYS = ("ca_file", "cert_file", "key_file")
_ENVIRONMENT_KEYS = ("username", "password", "client_id", *_FILE_KEYS)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Credentials:
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: str | None = None  # the authority that signed the broker's certificate; None for the system's
    ca_pem: str | None = field(default=None, repr=False)  # the same as text, so that one file is enough
    cert_file: str | None = None
    key_file: str | None = None
    name: str | None = None  # the robot and the fleet that `enroll` made this account for
    fleet: str | None = None
    client_id: str | None = None  # for a broker whose policy fixes it; otherwise each link draws its own

    def identity(self, name: str | None, fleet: str | None) -> tuple[str | None, str]:
        """Returns the name and fleet to use. They must be the account's, or an ACL would drop messages."""
        for flag, asked, enrolled in (("--name", name, self.name), ("--fleet", fleet, self.fleet)):
            if asked and enrolled and asked != enrolled:
                raise InputError(f"{flag} is {asked!r}, but the credentials are for {enrolled!r}")
        return name or self.name, fleet or self.fleet or DEFAULT_FLEET

    def tls_context(self) -> ssl.SSLContext:
        """Returns a TLS context that verifies the broker's certificate and host name, always."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file, cadata=self.ca_pem)
        except (OSError, TypeError) as error:
            place = self.ca_file or "ca_pem in the credentials"
            raise InputError(
                f"{place}: not a readable PEM certificate: {error}{_systemd_advice(self.ca_file)}"
            ) from None
        if self.cert_file:
            load_certificate(context, self.cert_file, self.key_file)
        return context


def load_certificate(context: ssl.SSLContext, cert_file: str | Path, key_file: str | Path | None) -> None:
    try:
        # With an empty passphrase an encrypted key fails. With None, OpenSSL would prompt for one.
        context.load_cert_chain(cert_file, key_file, password="")
    except OSError as error:
        raise InputError(
            f"{cert_file} and {key_file or 'the key inside it'}: "
            f"not a readable PEM certificate with its unencrypted key: {error.strerror}"
            + _systemd_advice(cert_file, key_file)
        ) from None


def load_credentials(file: Path | None) -> Credentials:
    """Returns the credentials in the file, with missing keys from the EDGENAVI_<KEY> variables."""
    values: dict[str, object] = {
        key: value for key in _ENVIRONMENT_KEYS if (value := os.environ.get(f"EDGENAVI_{key.upper()}"))
    }
    values = _with_located_files(values, None)
    place = file or "the EDGENAVI_ environment variables"
    if file is not None:
        file = _locate(file)
        values |= _with_located_files(read_credentials_file(file), file)
        known = [each.name for each in fields(Credentials)]
        for key in sorted(values.keys() - {"version", *known}):
            _log.warning(
                "%s: the key %r is unknown, and ignored; %s", file, key, did_you_mean(key.lower(), known)
            )
    try:
        credentials = msgspec.convert(values, Credentials)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: {error}") from None
    if credentials.password is not None and not credentials.username:
        raise InputError(f"{place}: a password needs a username")
    if credentials.key_file and not credentials.cert_file:
        raise InputError(f"{place}: key_file needs cert_file")
    if credentials.client_id and not credentials.client_id.isprintable():
        raise InputError(f"{place}: client_id holds a character that cannot be printed")
    return credentials


def _with_located_files(values: dict[str, object], beside: Path | None) -> dict[str, object]:
    return {
        key: str(_locate(Path(value), beside)) if key in _FILE_KEYS and isinstance(value, str) else value
        for key, value in values.items()
    }


def read_credentials_file(file: Path) -> dict[str, object]:
    """Returns the file's keys and values. Errors never quote its text, which may be a password."""
    try:
        values = tomli.loads(read_text(file))
    except tomli.TOMLDecodeError as error:
        raise InputError(f"{file}: not valid TOML (at line {error.lineno}, column {error.colno})") from None
    except InputError as error:
        if isinstance(error.__context__, UnicodeDecodeError):
            raise InputError(f"{file}: not UTF-8 text") from None
        raise
    if values.get("version", VERSION) != VERSION:
        raise InputError(f"{file}: this release reads only version {VERSION}; upgrade edgenavi")
    return values


def format_credentials_file(values: Mapping[str, object]) -> str:
    # Strings and numbers in JSON are also valid TOML.
    pairs = {"version": VERSION, **values}.items()
    return "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in pairs)


def _locate(path: Path, beside: Path | None = None) -> Path:
    """Returns where a file is, given its path relative to the file `beside` or to the working directory.

    A file that is not there is looked for among those that systemd's LoadCredential hands to a service.
    systemd copies them into one flat folder: a file under its ID, and a folder's files as ID_SUBFOLDER_NAME.
    """
    path = path.expanduser()
    plain = beside.absolute().parent / path if beside else path
    folder = _systemd_folder()
    if folder is None or path.is_absolute() or os.path.exists(plain):  # noqa: PTH110 (Path.exists may raise)
        return plain
    own = beside.name if beside else ""
    prefixes = [own[: end + 1] for end, letter in enumerate(own) if letter == "_"]
    names = [prefix + "_".join(path.parts) for prefix in (*reversed(prefixes), "")]
    return next((folder / name for name in (*names, path.name) if (folder / name).is_file()), plain)


def _systemd_advice(*files: str | Path | None) -> str:
    """Returns the advice to append to an error if systemd did not load one of these files."""
    for file in map(Path, filter(None, files)):
        if _systemd_folder() in file.parents and not file.exists():
            return f"; add LoadCredential={file.name}:PATH to the systemd unit"
    return ""


def _systemd_folder() -> Path | None:
    return Path(folder) if (folder := os.environ.get("CREDENTIALS_DIRECTORY")) else None
