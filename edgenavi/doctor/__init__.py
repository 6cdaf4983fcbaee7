"""Finds out what is installed, and what is wrong between this machine and a broker."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    check: str
    ok: bool
    detail: str  # what was found or, after a failure, what to do
