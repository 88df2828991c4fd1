"""Blocks of rows, and tasks on them."""
