"""A few perceptrons with a recipe for tables, averaged."""
