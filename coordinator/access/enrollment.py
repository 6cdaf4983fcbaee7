"""Enrolls and revokes robots. Both are safe while the run is being served."""

import logging
import re
import secrets
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import msgspec
from rapidfuzz.distance import OSA

from coordinator.access.accounts import (
    AccessFolder,
    Accounts,
    changing_access,
    check_access,
    coordinator_username,
    format_acl_file,
    hash_password,
    password_matches,
    read_accounts,
)
from shared.errors import InputError, did_you_mean
from shared.mqtt.credentials import Credentials, format_credentials_file, read_credentials_file
from shared.mqtt.topics import DEFAULT_FLEET, check_name, quote_name
from shared.reading import read_text
from shared.storage import lock_folder, write_atomically

_CERTIFICATE = re.compile("-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\\s]+-----END CERTIFICATE-----")
# These Cyrillic and Greek letters, and digits, look like Latin letters.
_HOMOGLYPHS = str.maketrans("авекмнорстухіјѕαβεικνορτυχ01i", "abekmhopctyxljsabelkvoptuxoll")  # noqa: RUF001
_SHORTEST_WITH_A_TYPO = 5
_PASSWORD_BYTES = 24

_log = logging.getLogger(__name__)


def enroll(run: Path, name: str, *, fleet: str | None = None, ca_file: Path | None = None) -> None:
    """Writes a robot's credentials, and the coordinator's if absent. `fleet` and the CA are remembered."""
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
        own_password, password = str(own["password"]), secrets.token_hex(_PASSWORD_BYTES)
        accounts = accounts or Accounts(fleet=fleet, coordinator=hash_password(own_password))
        if not password_matches(own_password, accounts.coordinator):
            accounts.coordinator = hash_password(own_password)
        similar = _confusable_names(name, accounts.robots)
        robot = {"name": name, "fleet": fleet, "username": quote_name(name), "password": password}
        if "ca_pem" in own:
            robot["ca_pem"] = str(own["ca_pem"])
        accounts.robots[name] = hash_password(password)
        accounts.revoked.discard(name)

        folder.robots.mkdir(exist_ok=True)
        with changing_access(run):
            _write_private(folder.coordinator, format_credentials_file(own))
            _write_private(folder.robot(name), format_credentials_file(robot))
            _commit(folder, accounts)
    if similar:
        _log.warning(
            "%a looks like %a, which is enrolled too; if that is a mistake, revoke it", name, similar[0]
        )


def revoke(run: Path, name: str) -> None:
    folder = AccessFolder(run)
    if not folder.accounts.exists():
        raise InputError(f"{run}: no robot is enrolled")
    with lock_folder(folder.path):
        check_access(run)
        accounts = read_accounts(folder.accounts)
        if accounts is None or name not in {*accounts.robots, *accounts.revoked}:
            advice = did_you_mean(name, accounts.robots if accounts else ())
            raise InputError(f"{name!r} is not enrolled; {advice}")
        accounts.robots.pop(name, None)
        accounts.revoked.add(name)
        with changing_access(run):
            _commit(folder, accounts)
        folder.robot(name).unlink(missing_ok=True)


def _read_authority(file: Path) -> str:
    """Returns only the certificates in the file, since a private key there must not reach the robots."""
    pem = "".join(f"{certificate}\n" for certificate in _CERTIFICATE.findall(read_text(file)))
    try:
        Credentials(ca_pem=pem or "none").tls_context()
    except InputError:
        raise InputError(f"{file}: holds no valid PEM certificate") from None
    return pem


def _coordinator_credentials(folder: AccessFolder, fleet: str) -> dict[str, object]:
    kept = read_credentials_file(folder.coordinator) if folder.coordinator.exists() else {}
    password = kept.get("password", secrets.token_hex(_PASSWORD_BYTES))
    return kept | {"password": password, "fleet": fleet, "username": coordinator_username(fleet)}


def _commit(folder: AccessFolder, accounts: Accounts) -> None:
    """Writes Mosquitto's files and then the accounts, so that an interrupted command can be repeated."""
    passwords = (f"{user}:{account.password_hash}\n" for user, account in accounts.by_username().items())
    _write_private(folder.password_file, "".join(passwords))
    _write_private(folder.acl_file, format_acl_file(accounts))
    record = msgspec.json.encode(accounts, order="deterministic")
    _write_private(folder.accounts, msgspec.json.format(record).decode())


def _write_private(file: Path, text: str) -> None:
    write_atomically(file, text.encode(), mode=0o600)


def _confusable_names(name: str, others: Iterable[str]) -> list[str]:
    """Returns the names among `others` of which `name` is probably a misspelling.

    Names that differ by one number or one replaced letter do not count, since a fleet's names often do.
    """
    skeleton, (letters, numbers) = _skeleton(name), _letters_and_numbers(name)

    def is_confusable(other: str) -> bool:
        other_letters, other_numbers = _letters_and_numbers(other)
        if numbers == other_numbers and (letters == other_letters or _is_typo(letters, other_letters)):
            return True
        return skeleton == _skeleton(other)

    return sorted(filter(is_confusable, others))


def _normalized(name: str) -> str:
    """Returns the name without case, accents or variant forms of letters."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name).casefold())


def _skeleton(name: str) -> str:
    """Returns a spelling that is the same for names that look the same."""
    return _normalized(name).translate(_HOMOGLYPHS)


def _letters_and_numbers(name: str) -> tuple[str, list[int]]:
    plain = _normalized(name)
    return _skeleton(re.sub(r"[\W\d_]", "", plain)), [int(digits) for digits in re.findall(r"\d+", plain)]


def _is_typo(one: str, other: str) -> bool:
    """Returns whether the two differ by one dropped or added letter, or by two that are swapped."""
    is_substitution = len(one) == len(other) and sorted(one) != sorted(other)
    is_long = max(len(one), len(other)) >= _SHORTEST_WITH_A_TYPO
    return is_long and not is_substitution and OSA.distance(one, other) == 1
