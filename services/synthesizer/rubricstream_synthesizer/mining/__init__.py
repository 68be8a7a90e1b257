"""Finds the checks that an agent's own rows support, with no labels and no model."""

from rubricstream_synthesizer.mining.miner import Miner

__all__ = ["Miner"]
