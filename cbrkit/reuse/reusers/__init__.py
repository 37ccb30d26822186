"""The built-in reusers."""
