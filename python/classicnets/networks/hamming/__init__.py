"""The Hamming network and its competitive layer."""

from classicnets.networks.hamming.competition import maxnet
from classicnets.networks.hamming.network import HammingNetwork

__all__ = ["HammingNetwork", "maxnet"]
