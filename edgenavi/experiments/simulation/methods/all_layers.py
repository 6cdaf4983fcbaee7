"""The ablation without selection, in which every layer is fused.

Withholding all layers would leave nothing to federate, so this method alone uploads the layers that it has
fused. That gives personal values away, which is why only a simulation can load it.
"""

from dataclasses import replace

from edge_client.methods import pfednavi
from edge_client.methods.interface import ClientContext, LocalInit


def start(context: ClientContext) -> LocalInit:
    return replace(
        pfednavi.personalize(context, choose=lambda gradients: (context.layers, {})), personal=frozenset()
    )
