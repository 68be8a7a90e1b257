"""Grades whole sessions with checks and a model, outside the pipeline."""

import logging
from collections.abc import AsyncIterator, Iterable

from rubricstream.grading import RubricSet, grade_session, revise
from rubricstream.llm import Gateway, ModelUnavailable
from rubricstream.runtime.service import together
from rubricstream.sessions import Session
from rubricstream.store.sql import in_groups
from rubricstream.verdicts import Verdict
from rubricstream_grader.judge import judged
from rubricstream_grader.referral import overruled, why_judge

log = logging.getLogger(__name__)

_SESSIONS_AT_ONCE = 64


async def grade_with_judge(
    sessions: Iterable[Session], rubrics: RubricSet, gateway: Gateway
) -> AsyncIterator[list[Verdict]]:
    """Each session's row verdicts and then its own. Once the model is unavailable, its items stay unmeasured."""
    outages: set[type[Exception]] = set()

    async def of_row(verdict: Verdict, session: Session) -> Verdict:
        why = why_judge(verdict, rubrics, gateway.settings.judge_share)
        rubric = rubrics.get(verdict.agent, verdict.action)
        if not (why and rubric):
            return verdict
        try:
            return await judged(gateway, verdict, rubric, session, why)
        except ModelUnavailable as error:
            if type(error) not in outages:
                log.warning("Some rows are not judged: %s", error)
            outages.add(type(error))
            return revise(verdict, rubric, {}, why)

    async def of_session(session: Session) -> list[Verdict]:
        checked, whole = grade_session(session, rubrics)
        rows = await together(of_row(verdict, session) for verdict in checked)
        return [*rows, overruled(whole, [row for row in rows if row.judged and row.verdict == "fail"])]

    for group in in_groups(sessions, _SESSIONS_AT_ONCE):
        for verdicts in await together(map(of_session, group)):
            yield verdicts
