"""Imports myCBR projects, with their similarity models."""

from cbrkit_mycbr.importer import MyCBR

__all__ = ["MyCBR"]
