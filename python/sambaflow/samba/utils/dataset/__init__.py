"""Transforms for data sets."""
