"""Adds up verdicts for a summary."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from rubricstream.rubrics.model import Cluster, Rubric
from rubricstream.verdicts import Verdict
from rubricstream_cli.terminal import counted, say

_ITEMS_SHOWN = 8
_REASON_WIDTH = 160


class Scoreboard:
    def __init__(self) -> None:
        self._outcomes: dict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
        self._failures: Counter[tuple[Cluster, str]] = Counter()
        self._examples: dict[tuple[Cluster, str], str] = {}
        self.judged: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            self._outcomes[verdict.agent, verdict.action][verdict.verdict] += 1
            if verdict.judged:
                self.judged[verdict.judged][verdict.verdict] += 1
            for failure in verdict.failed:
                if failure.action is None:
                    key = (Cluster(verdict.agent, verdict.action), failure.item)
                    self._failures[key] += 1
                    if key not in self._examples:
                        where = f"row {verdict.id}" if verdict.id else f"session {verdict.session_id}"
                        self._examples[key] = f"{where}: {failure.reason}"

    @property
    def by_cluster(self) -> dict[Cluster, Counter[str]]:
        """The busiest first."""
        return {Cluster(*where): n for where, n in sorted(self._outcomes.items(), key=lambda e: -e[1].total())}

    def total(self, *, sessions: bool) -> Counter[str]:
        return sum((n for (_, action), n in self._outcomes.items() if (action is None) == sessions), Counter())

    def show(self, rubrics: Mapping[Cluster, Rubric]) -> None:
        say(f"Rows:     {rate_with_coverage(self.total(sessions=False))}")
        say(f"Sessions: {rate_with_coverage(self.total(sessions=True))}")
        for why, outcomes in sorted(self.judged.items(), reverse=True):
            say(
                f"Judged by the model {'at random' if why == 'random' else 'for doubt'}: {rate_with_coverage(outcomes)}"
            )
        if self._failures:
            say()
            say("Items that failed most:")
        for (cluster, item_id), count in self._failures.most_common(_ITEMS_SHOWN):
            items = rubrics[cluster].items if cluster in rubrics else ()
            text = next((item.text for item in items if item.id == item_id), item_id)
            say(f"{count:>6,} × {cluster}: {text}")
            say(f"         such as {self._examples[cluster, item_id]}"[:_REASON_WIDTH])
        if len(self._failures) > _ITEMS_SHOWN:
            say(f"         and {counted(len(self._failures) - _ITEMS_SHOWN, 'more item')}")


def failure_rate(outcomes: Counter[str]) -> float | None:
    measured = outcomes["pass"] + outcomes["fail"]
    return outcomes["fail"] / measured if measured else None


def rate_with_coverage(outcomes: Counter[str]) -> str:
    rate, measured = failure_rate(outcomes), outcomes["pass"] + outcomes["fail"]
    if rate is None:
        return f"none of {outcomes.total():,} could be measured"
    unmeasured = f"; {outcomes['unmeasured']:,} more are unmeasured" if outcomes["unmeasured"] else ""
    return f"{outcomes['fail']:,} of {measured:,} fail ({rate:.1%}){unmeasured}"
