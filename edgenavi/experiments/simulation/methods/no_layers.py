"""The ablation without personal layers. What is left of pFedNavi is FedAvg and a last local training."""

from edge_client.methods.fedavg import start

__all__ = ["start"]
