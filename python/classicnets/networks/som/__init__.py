"""Kohonen's self-organising map."""
