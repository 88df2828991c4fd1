"""Specht's radial-basis networks."""
