"""Why a client cannot take a turn. Only the key travels, since an error's own text may quote the data."""

from collections.abc import Sequence
from typing import Literal

from shared.protocol.framing import quoted

Problem = Literal[
    "data",
    "features",
    "method",
    "agent",
    "pin",
    "name",
    "privacy",
    "budget",
    "install",
    "diverged",
    "storage",
    "error",
]

PROBLEMS: dict[str, str] = {
    "data": "it cannot train on its data with the run's settings",
    "features": "its features do not match the run's",
    "method": "it does not know the run's method",
    "agent": "it cannot train the run's agent with the run's options",
    "pin": "it pins a layer that the run's agent does not have",
    "name": "a second robot came with the same name, and was sent away",
    "privacy": "it does not accept the run's key holders or privacy settings",
    "budget": "its privacy budget does not cover another turn",
    "install": "its installation lacks something that the run needs",
    "diverged": "its training diverged",
    "storage": "it cannot store or read its state",
    "error": "its training failed",
}


def explain(problem: str) -> str:
    return f"{PROBLEMS.get(problem, PROBLEMS['error'])}; see its log"


def explain_lack(capabilities: Sequence[str]) -> str:
    return f"lacks {', '.join(map(quoted, capabilities[:8]))}, which the run needs"
