"""The ablation without selection: every layer is fused.

Withholding them would leave nothing to federate, so this method alone uploads what it has fused. That gives
personal values away, which is why it lives here, out of any robot's reach.
"""

from dataclasses import replace

from edge_client.layers import LAYERS
from edge_client.methods import pfednavi
from edge_client.methods.start import Situation, Start


def start(now: Situation) -> Start:
    return replace(
        pfednavi.personalize(now, choose=lambda gradients: (frozenset(LAYERS), {})), personal=frozenset()
    )
