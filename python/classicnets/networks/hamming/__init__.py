"""The Hamming network and its competitive layer."""
