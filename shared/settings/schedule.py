"""The values that change from round to round: the warm-up and both learning rates.

A schedule whose length is not set lasts `federation.rounds`, so `coordinator extend` lengthens it.
"""

import math

from shared.settings.schema import FederationSettings, Settings


def is_warming_up(settings: Settings, round_number: int) -> bool:
    length = settings.personal.warmup_rounds
    if length is None:
        length = int(settings.personal.warmup_share * settings.federation.rounds)
    return round_number - settings.federation.schedule_start <= length


def learning_rate(settings: Settings, round_number: int) -> float:
    recipe = settings.training
    return recipe.rate * _decay(settings.federation, round_number, recipe.final_rate_share)


def server_rate(federation: FederationSettings, round_number: int, turns: int = 0) -> float:
    """Returns the coordinator's rate in a round. `turns` is how many the cohort's median robot has had.

    In a small fleet every round is another pass over the same data, so the model overfits long before the
    last round. The rate therefore also falls with the square of the turns, which leaves large fleets and
    short runs to fall by rounds.

    After `decay_turns` the rate falls with the inverse square, so the later rates have a finite sum. A
    continuous run does that after its schedule instead, which keeps the final share for sites that join late.
    """
    final, by_turns = federation.final_server_share, turns / (federation.decay_turns or math.inf)
    share = min(_decay(federation, round_number, final), 1 - min(1, by_turns) ** 2 * (1 - final))
    by_rounds = (round_number - federation.schedule_start) / federation.rounds
    return federation.server_rate * share / max(1, by_rounds if federation.continuous else by_turns) ** 2


def name_round(settings: Settings, round_number: int) -> str:
    federation = settings.federation
    return f"round {round_number}" + ("" if federation.continuous else f" of {federation.rounds}")


def _decay(federation: FederationSettings, round_number: int, final_share: float) -> float:
    """Returns a factor that falls in a straight line from 1 to the final share, and then stays there."""
    behind = max(0, round_number - 1 - federation.schedule_start)
    progress = min(1, behind / (federation.decay_rounds or federation.rounds))
    return 1 - progress * (1 - final_share)
