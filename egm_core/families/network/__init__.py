"""Latent space models of a network: one point for each node. Begin with `family.py`."""

from egm_core.families.network.family import Network, NetworkDetails

__all__ = ["Network", "NetworkDetails"]
