"""Fitting, scoring and evaluating on files."""
