"""Slow, obvious float64 versions of the networks, as oracles."""
