"""The errors that keep a robot out of a run, and the codes by which its coordinator learns of them."""

from shared.errors import InputError, MissingError, StorageError
from shared.protocol.messages import Problem


class UnfitError(InputError):
    """The robot cannot take part in this run. The coordinator is told `problem`, and never the message."""

    def __init__(self, message: str, problem: Problem = "data") -> None:
        super().__init__(message)
        self.problem = problem


def problem_of(error: BaseException) -> Problem:
    """Returns the code for an error, which is all that the coordinator learns of it."""
    match error:
        case UnfitError():
            return error.problem
        case InputError():
            return "data"
        case MissingError():
            return "install"
        case StorageError():
            return "storage"
    return "error"
