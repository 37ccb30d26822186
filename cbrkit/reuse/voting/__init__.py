"""Weighted voting, shared by the built-in reusers."""
