"""Descriptions of configurations."""
