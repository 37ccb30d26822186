"""The built-in retention policies."""
