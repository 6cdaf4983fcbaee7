"""Errors that a user can act on. The command line prints them as one message, with no traceback."""

import importlib.util
from collections.abc import Iterable


class EdgenaviError(Exception):
    """A failure whose message says what is wrong, where, and what to do.

    The message names no flag, since a page or a program may show it too. If an `argument` would mend the
    failure, the command line adds the flag of that name.
    """

    exit_code = 1

    def __init__(self, *args: object, argument: str = "") -> None:
        super().__init__(*args)
        self.argument = argument

    def lines(self) -> list[str]:
        """Returns the message for a terminal.

        A line break within one of these is a user's, and is escaped.
        """
        return [str(self)]


class InputError(EdgenaviError):
    """A file, setting or argument that the user gave is wrong."""

    exit_code = 2


class MissingError(EdgenaviError):
    """An extra or a simulator that the command needs is not installed."""

    exit_code = 3


class BrokerError(EdgenaviError):
    """The broker cannot be reached or started, or it refuses us."""

    exit_code = 4


class StorageError(EdgenaviError):
    """Stored state is damaged, locked or too new, or the disk refuses a write."""

    exit_code = 5


class ConflictError(EdgenaviError):
    """A site's files are no longer as they were when a change to them was asked for."""

    def __init__(self) -> None:
        super().__init__("someone changed this site meanwhile, so nothing was done; check it, and try again")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Returns the end of a message about an unknown name: the nearest choice, or else the first few."""
    from rapidfuzz import fuzz, process  # late, as every command imports this module

    known = sorted(choices)
    if close := process.extractOne(word, known, scorer=fuzz.ratio, score_cutoff=60):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(known[:12]) or 'nothing'}{', ...' * (len(known) > 12)}"


def require_extra(extra: str, *modules: str) -> None:
    """Raises an error that names the extra to install when one of its modules is absent."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingError(
                f"this needs {module}, which comes with the {extra!r} extra: "
                f'run `pip install ".[{extra}]"` in the edgenavi checkout'
            )
