"""What the gate makes of a draft that labels taught."""

from typing import NamedTuple

from rubricstream.events import Draft
from rubricstream.intervals import wilson
from rubricstream.reviewing import reviewed
from rubricstream.rubrics.agreement import Agreement
from rubricstream.rubrics.evidence import Backtest
from rubricstream.rubrics.learned import never_failing, unlearned, with_learning
from rubricstream.rubrics.model import Rubric
from rubricstream.store import Store, labels, versions
from rubricstream_diagnoser.agreement import agreement_of, is_promising, try_on_labels
from rubricstream_diagnoser.edits import with_edits


class Lesson(NamedTuple):
    agreement: Agreement
    rubric: Rubric
    """What should be in force."""
    accepted: bool


def examine(store: Store, draft: Draft, current: Rubric) -> Lesson:
    with store.read() as db:
        reviews = labels.reviews(db, current.agent)
        others = [rubric for rubric in versions.current(db, agent=current.agent) if rubric.action is not None]
    trials = try_on_labels(draft.folds, others, reviewed(store, dict(reversed(reviews.items()))))
    agreement = agreement_of(trials, len(reviews), cross_validated=len(draft.folds) != 1)
    before = current.backtest and current.backtest.agreement
    if agreement.finding == "too_few" and before and before.finding == "learned" and before.labels > agreement.labels:
        # Labels leave with their sessions. What they showed stays until newer ones can say otherwise.
        return Lesson(agreement, current, accepted=False)
    if agreement.finding == "nothing" or (agreement.finding == "too_few" and not is_promising(trials, agreement)):
        return Lesson(agreement, unlearned(current), accepted=False)
    taught = draft.rubric if agreement.finding == "learned" else never_failing(draft.rubric)
    rubric = with_edits(with_learning(unlearned(current), taught), current)
    backtest = (rubric.backtest or Backtest()).model_copy(update={"agreement": agreement})
    rubric = rubric.but(backtest=backtest).with_provenance(cost=draft.rubric.provenance.cost)
    if agreement.finding == "learned":
        # The sessions that only labels reveal were failing all along. Seeing them now is no drift.
        flags = [trial.flagged for trial in trials if not trial.picked]
        rubric = rubric.with_provenance(usual_failure_rate=round(wilson(sum(flags), len(flags))[1], 4))
    return Lesson(agreement, rubric, accepted=True)
