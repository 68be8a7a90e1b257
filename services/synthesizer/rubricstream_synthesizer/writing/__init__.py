"""Items that a model writes, for what mined checks cannot see."""

from rubricstream_synthesizer.writing.items import Written, as_item, most_cost, write_items
from rubricstream_synthesizer.writing.reply import Criterion

__all__ = ["Criterion", "Written", "as_item", "most_cost", "write_items"]
