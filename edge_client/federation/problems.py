"""A robot's errors, and the little that its coordinator is told of them."""

from shared.errors import InputError, MissingError, StorageError
from shared.protocol.messages import Problem


class UnfitError(InputError):
    """This robot cannot take part in this run, for a reason that the coordinator may be told."""

    def __init__(self, message: str, problem: Problem = "data") -> None:
        super().__init__(message)
        self.problem = problem


def problem_of(error: BaseException) -> Problem:
    """All that the coordinator learns of an error."""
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
