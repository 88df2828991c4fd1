"""The networks, a folder each. None imports another."""
