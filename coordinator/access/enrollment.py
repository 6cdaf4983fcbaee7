"""Gives robots their accounts and takes them away. Safe while the run is being served."""

import logging
import re
from pathlib import Path

import msgspec

from coordinator.access import mosquitto
from coordinator.access.accounts import AccessFolder, Accounts, coordinator_username, read_accounts
from coordinator.access.lookalikes import lookalikes
from coordinator.access.passwords import hash_password, new_password, password_matches
from coordinator.access.restores import changing_access, check_access
from shared.errors import InputError, did_you_mean
from shared.mqtt.credentials import Credentials, format_credentials_file, read_credentials_file
from shared.mqtt.topics import DEFAULT_FLEET, check_name, quote_name
from shared.reading import read_text
from shared.storage import lock_folder, write_atomically

_CERTIFICATE = re.compile("-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\\s]+-----END CERTIFICATE-----")

_log = logging.getLogger(__name__)


def enroll(run: Path, name: str, *, fleet: str | None = None, ca_file: Path | None = None) -> None:
    """Write the robot's credentials, and the coordinator's if absent. `fleet` and the CA are remembered."""
    check_name(name)
    authority = {"ca_pem": _read_authority(ca_file)} if ca_file else {}
    folder = AccessFolder(run)
    folder.path.mkdir(mode=0o700, exist_ok=True)
    with lock_folder(folder.path):
        check_access(run)
        accounts = read_accounts(folder.accounts)
        if accounts and fleet not in (None, accounts.fleet):
            raise InputError(f"--fleet is {fleet!r}, but {run} has its accounts in fleet {accounts.fleet!r}")
        if accounts and name in accounts.robots:
            raise InputError(
                f"{name!r} is enrolled already; for a new password, revoke it and enroll it again"
            )
        fleet = accounts.fleet if accounts else check_name(fleet or DEFAULT_FLEET)

        own = _coordinator_credentials(folder, fleet) | authority
        accounts = _with_coordinator(accounts, fleet, str(own["password"]))
        alike = lookalikes(name, accounts.robots)
        password = new_password()
        robot: dict[str, object] = {
            "name": name,
            "fleet": fleet,
            "username": quote_name(name),
            "password": password,
        }
        if "ca_pem" in own:
            robot["ca_pem"] = own["ca_pem"]
        accounts.robots[name] = hash_password(password)
        accounts.revoked.discard(name)

        folder.robots.mkdir(exist_ok=True)
        with changing_access(run):
            _write_private(folder.coordinator, format_credentials_file(own))
            _write_private(folder.robot(name), format_credentials_file(robot))
            _commit(folder, accounts)
    if alike:
        _log.warning("%a looks like %a, which is enrolled too; if that is a slip, revoke it", name, alike[0])


def revoke(run: Path, name: str) -> None:
    folder = AccessFolder(run)
    if not folder.accounts.exists():
        raise InputError(f"{run}: no robot is enrolled")
    with lock_folder(folder.path):
        check_access(run)
        accounts = read_accounts(folder.accounts)
        if accounts is None or name not in {*accounts.robots, *accounts.revoked}:
            raise InputError(
                f"{name!r} is not enrolled; {did_you_mean(name, accounts.robots if accounts else ())}"
            )
        accounts.robots.pop(name, None)
        accounts.revoked.add(name)
        with changing_access(run):
            _commit(folder, accounts)
        folder.robot(name).unlink(missing_ok=True)


def _read_authority(file: Path) -> str:
    """The certificates alone: a private key kept in the same file must not travel to the robots."""
    pem = "".join(f"{certificate}\n" for certificate in _CERTIFICATE.findall(read_text(file)))
    try:
        Credentials(ca_pem=pem or "none").tls_context()
    except InputError:
        raise InputError(f"{file}: holds no valid PEM certificate") from None
    return pem


def _coordinator_credentials(folder: AccessFolder, fleet: str) -> dict[str, object]:
    kept = read_credentials_file(folder.coordinator) if folder.coordinator.exists() else {}
    return {"password": new_password()} | kept | {"fleet": fleet, "username": coordinator_username(fleet)}


def _with_coordinator(accounts: Accounts | None, fleet: str, password: str) -> Accounts:
    accounts = accounts or Accounts(fleet=fleet, coordinator=hash_password(password))
    if not password_matches(password, accounts.coordinator):
        accounts.coordinator = hash_password(password)
    return accounts


def _commit(folder: AccessFolder, accounts: Accounts) -> None:
    """The accounts go last, so that a command that was cut short can be given again."""
    _write_private(folder.password_file, mosquitto.password_file(accounts))
    _write_private(folder.acl_file, mosquitto.acl_file(accounts))
    _write_private(
        folder.accounts, msgspec.json.format(msgspec.json.encode(accounts, order="deterministic")).decode()
    )


def _write_private(file: Path, text: str) -> None:
    write_atomically(file, text.encode(), mode=0o600)
