"""Conversion of raw cells to typed values."""
