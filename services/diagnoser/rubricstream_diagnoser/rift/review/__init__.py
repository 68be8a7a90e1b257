"""A model's opinion of a rubric."""

from rubricstream_diagnoser.rift.review.judge import Judge
from rubricstream_diagnoser.rift.review.votes import Opinion, Vote

__all__ = ["Judge", "Opinion", "Vote"]
