"""A model's decisions on the items that no check decides."""

from rubricstream_grader.judging.decisions import judge_row

__all__ = ["judge_row"]
