"""No federation: each robot trains alone, in the turns that it would have had, and uploads nothing."""

from edge_client.layers import LAYERS
from edge_client.methods.start import Situation, Start


def start(now: Situation) -> Start:
    return Start(now.own, now.course, personal=frozenset(LAYERS))
