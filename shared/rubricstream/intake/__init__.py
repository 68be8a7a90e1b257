"""Turns records into valid, redacted rows. Ingest and every grader use it, so that they see the same rows."""

from rubricstream.intake.parser import RowParser
from rubricstream.intake.stand_ins import holds_stand_in

__all__ = ["RowParser", "holds_stand_in"]
