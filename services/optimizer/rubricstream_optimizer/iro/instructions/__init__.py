"""Seeks an instruction under which an agent's calls pass a published rubric more often. No call is ever run."""

from rubricstream_optimizer.iro.instructions.seeking import Advice, CannotSeek, seek_instruction

__all__ = ["Advice", "CannotSeek", "seek_instruction"]
