"""Inference of a config from a table."""
