"""FedAvg (McMahan et al., 2017), as FedVLN applies it: each turn starts from the global model.

A robot's own model is thus the global one, fine-tuned at its site. Only pinned layers carry over.
"""

from edge_client.methods.interface import ClientContext, LocalInit


def start(context: ClientContext) -> LocalInit:
    return LocalInit(
        context.own_layers(context.turn.pinned), context.dataset.examples, personal=context.turn.pinned
    )
