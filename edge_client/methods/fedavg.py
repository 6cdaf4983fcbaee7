"""FedAvg (McMahan et al., 2017), as FedVLN applies it: each turn starts from the global model.

A robot's own model is thus the global one, fine-tuned on its house. Only pinned layers carry over.
"""

from edge_client.methods.start import Situation, Start


def start(now: Situation) -> Start:
    return Start(now.own_layers(now.turn.pinned), now.course, personal=now.turn.pinned)
