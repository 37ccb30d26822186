"""Adapters from each comparer form to tree coordinates and a distance term."""
