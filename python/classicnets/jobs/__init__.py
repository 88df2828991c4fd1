"""Fitting, scoring and evaluating on files."""

from classicnets.jobs.model import TableModel

__all__ = ["TableModel"]
