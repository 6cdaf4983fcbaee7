"""The ablation without selection: every layer is fused.

Withholding them would leave nothing to federate, so this method alone uploads what it has fused. That gives
personal values away, which is why it lives here, out of any robot's reach.
"""

from dataclasses import replace

from edge_client.methods import pfednavi
from edge_client.methods.interface import ClientContext, LocalInit


def start(context: ClientContext) -> LocalInit:
    return replace(
        pfednavi.personalize(context, choose=lambda gradients: (context.layers, {})), personal=frozenset()
    )
