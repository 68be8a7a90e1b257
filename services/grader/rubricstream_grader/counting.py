"""Verdicts as tallies."""

from collections import Counter
from collections.abc import Iterable

from rubricstream.store.graded import Timed
from rubricstream.store.tallies import TallyKey
from rubricstream.windows import HOUR


def tally(verdicts: Iterable[Timed]) -> Counter[TallyKey]:
    counts: Counter[tuple[str, str, int, int, str, str]] = Counter()
    for time, verdict in verdicts:
        where = (verdict.agent, verdict.action or "", int(time // HOUR), verdict.rubric_version or 0, verdict.verdict)
        counts[*where, ""] += 1
        # A session's verdict repeats the failures of its rows, which count under their own clusters.
        if verdict.failed:
            counts.update({(*where, failure.item) for failure in verdict.failed if failure.action is None})
    return Counter({TallyKey(*key): count for key, count in counts.items()})
