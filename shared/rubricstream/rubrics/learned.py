"""The part of a session rubric that labels taught, and the part that stands without them."""

from rubricstream.checks.count import Mined
from rubricstream.rubrics.model import MAX_ITEMS, Item, Rubric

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


def with_learning(draft: Rubric, taught: Rubric | None) -> Rubric:
    """The draft, with all that `taught` has from labels. Its weights fit together, so new mined items give way."""
    if taught is None or not (learned := learned_items(taught)):
        return draft
    before, taken = {item.id for item in taught.items}, {item.id for item in learned}
    others = [item for item in unlearned(draft).items if item.id not in taken]
    kept = sorted(others, key=lambda item: (item.origin != "person", item.id not in before))[: MAX_ITEMS - len(learned)]
    agreement = taught.backtest and taught.backtest.agreement
    return draft.but(
        items=(*learned, *(item for item in others if item in kept)),
        bias=taught.bias,
        fail_at=taught.fail_at,
        roles=draft.roles | taught.roles,
        backtest=draft.backtest and draft.backtest.model_copy(update={"agreement": agreement}),
    ).with_provenance(usual_failure_rate=taught.provenance.usual_failure_rate)


def never_failing(rubric: Rubric) -> Rubric:
    """The rubric with learned items that move `risk` but change no verdict, for when labels are too few."""
    items = tuple(
        item.model_copy(update={"provisional": True, "kills": isinstance(item.check, Mined)})
        if item.origin == "labels"
        else item
        for item in rubric.items
    )
    return rubric.but(items=items, fail_at=OUT_OF_REACH)
