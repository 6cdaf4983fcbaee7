"""Passwords, hashed as Mosquitto 2 hashes them, so that both brokers check the same record."""

import hashlib
import hmac
import secrets
from base64 import b64decode, b64encode

# This is Mosquitto's default. It is enough, because each password is random and cannot be guessed.
_ITERATIONS = 101
_SALT_BYTES = 12
HASH_PATTERN = rf"^\$7\${_ITERATIONS}\$[A-Za-z0-9+/]{{16}}\$[A-Za-z0-9+/]{{86}}==$"


def new_password() -> str:
    return secrets.token_hex(24)


def hash_password(password: str, salt: bytes | None = None) -> str:
    salt = salt or secrets.token_bytes(_SALT_BYTES)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ITERATIONS)
    return f"$7${_ITERATIONS}${b64encode(salt).decode()}${b64encode(digest).decode()}"


def password_matches(password: str, hashed: str) -> bool:
    return hmac.compare_digest(hash_password(password, b64decode(hashed.split("$")[3])), hashed)
