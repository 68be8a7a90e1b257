"""Items that a model writes, for what mined checks cannot see."""

from rubricstream_synthesizer.writing.items import Written, most_cost, write_items

__all__ = ["Written", "most_cost", "write_items"]
