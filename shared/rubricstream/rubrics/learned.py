"""The part of a session rubric that labels taught, and the part that stands without them."""

from rubricstream.rubrics.model import Item, Rubric

OUT_OF_REACH = 1000.0
"""A `fail_at` that no sum of learned faults reaches."""


def learned_items(rubric: Rubric) -> list[Item]:
    return [item for item in rubric.items if item.origin == "labels"]


def unlearned(rubric: Rubric) -> Rubric:
    """The rubric as it would be without labels."""
    if not learned_items(rubric):
        return rubric
    return rubric.but(
        items=tuple(item for item in rubric.items if item.origin != "labels"),
        backtest=rubric.backtest and rubric.backtest.model_copy(update={"agreement": None}),
        **{name: Rubric.model_fields[name].default for name in ("bias", "fail_at")},
    )
