"""The built-in revisers."""
