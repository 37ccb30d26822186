"""Derived attributes, whose values are computed from other columns in cases and queries alike."""
