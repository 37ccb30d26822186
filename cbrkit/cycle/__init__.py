"""Runs the four phases on one revision of the cases, and returns plain data. Internal."""

from cbrkit.cycle.batch import BatchResult, BatchSolver, solve_batch
from cbrkit.cycle.cycle import Cycle, Phases
from cbrkit.cycle.options import QueryOptions
from cbrkit.cycle.result import CycleResult

__all__ = ["BatchResult", "BatchSolver", "Cycle", "CycleResult", "Phases", "QueryOptions", "solve_batch"]
