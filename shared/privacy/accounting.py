"""Computes the epsilon of differential privacy, which covers any change to all of one robot's data.

The coordinator sees who takes part, so no gain is claimed from sampling, and each turn counts in full. For
the same reason a site is compared with any other site in its place, not with its absence. Two clipped deltas
can be twice the clip apart, so a turn is a Gaussian mechanism with half the multiplier `privacy.noise`. Only
one party's noise is counted, since the others may know theirs.

Only an epsilon above zero needs `dp-accounting`, which comes with the `privacy` extra.
"""

import math

from shared.errors import require_extra

DELTA = 1e-6
LEAST_NOISE = 0.1  # Less noise counts as none. One turn with this much costs an epsilon of nearly 300.


def require_accounting() -> None:
    """Raises an error that names the extra to install, if no epsilon can be computed here."""
    require_extra("privacy", "dp_accounting")


def gives_privacy(noise: float) -> bool:
    """Returns whether a run with this noise has differential privacy. One that has none is not accounted."""
    return noise >= LEAST_NOISE


def rho_of_turn(noise: float) -> float:
    """Returns a turn's cost in zero-concentrated DP. Costs add up, whatever noise each turn had."""
    return 2 / noise**2 if gives_privacy(noise) else 0.0


def epsilon_of(rho: float, delta: float = DELTA) -> float:
    """Returns the exact epsilon for a cost, as Gaussian mechanisms compose to one (Dong, Roth, Su, 2022)."""
    if not rho:
        return 0.0
    require_accounting()
    from dp_accounting import get_epsilon_gaussian  # It takes a second to import.

    return float(get_epsilon_gaussian(1 / math.sqrt(2 * rho), delta))


def epsilon_after(noise: float, turns: int) -> float | None:
    """Returns the epsilon that so many turns cost, or None for a run without differential privacy."""
    return epsilon_of(turns * rho_of_turn(noise)) if gives_privacy(noise) else None
