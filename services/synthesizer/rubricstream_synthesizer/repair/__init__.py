"""One repair of a draft, from its diagnosis."""

from rubricstream_synthesizer.repair.mending import most_cost, repair

__all__ = ["most_cost", "repair"]
