"""Held-out agreement as a curve."""

from collections.abc import Sequence

from rubricstream.rubrics.agreement import Agreement


def curve(history: Sequence[Agreement], up_to: int) -> list[tuple[int, float, float, float]]:
    """Labels, AUROC and its interval. Of several measures for one number of labels, the latest stands."""
    latest = {each.labels: each.auroc for each in history if each.labels <= up_to}
    return [(count, auroc.value, auroc.low, auroc.high) for count, auroc in sorted(latest.items()) if auroc]
