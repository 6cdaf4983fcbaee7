"""Why a client cannot take a turn. Only the key travels, since an error's own text may quote the data."""

from typing import Literal

Problem = Literal["data", "features", "method", "install", "diverged", "storage", "error"]

PROBLEMS: dict[str, str] = {
    "data": "it cannot train on its data with the run's settings",
    "features": "its features do not match the run's",
    "method": "it does not know the run's method",
    "install": "its installation lacks something that the run needs",
    "diverged": "its training diverged",
    "storage": "it cannot store or read its state",
    "error": "its training failed",
}


def explain(problem: str) -> str:
    return f"{PROBLEMS.get(problem, PROBLEMS['error'])}; see its log"
