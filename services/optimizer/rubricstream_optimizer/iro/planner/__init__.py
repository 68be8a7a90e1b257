"""The planner: a model only guesses what the judge wants, and code designs the experiments that test the guesses."""

from rubricstream_optimizer.iro.planner.search import run_planner

__all__ = ["run_planner"]
