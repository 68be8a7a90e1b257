"""Moments in real sessions at which the agent made a call, and what the rubric says of another call in its place."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from rubricstream.grading import RubricSet, SessionGrader
from rubricstream.llm.prompts import quote_rows
from rubricstream.rows import Row
from rubricstream.sessions import Session
from rubricstream.verdicts import Verdict

_NO_RUBRICS = RubricSet()


@dataclass(frozen=True, eq=False)
class Context:
    session: Session
    place: int
    """Of the logged call in the session's rows."""
    most_bytes: int

    @property
    def call(self) -> Row:
        return self.session.rows[self.place]

    @property
    def earlier(self) -> list[Row]:
        return self.session.rows[: self.place]

    def __str__(self) -> str:
        return quote_rows(self.earlier, self.most_bytes)

    def grade(self, arguments: Any, rubrics: RubricSet) -> Verdict:
        unmade = replace(self.call, arguments=arguments, response=None, success=None)
        return self._grader.preview(unmade, rubrics)

    @cached_property
    def _grader(self) -> SessionGrader:
        session = self.session
        grader = SessionGrader(session.agent, session.id, history_rows=len(session.rows), cut=session.cut)
        for row in self.earlier:
            grader.add(row, _NO_RUBRICS)
        return grader


def contexts_of(sessions: Iterable[Session], action: str, most_bytes: int) -> list[Context]:
    """One call of each session, so that contexts are independent. A call that nothing came before has no context."""
    contexts = []
    for session in sessions:
        places = [place for place, row in enumerate(session.rows) if place and row.action == action]
        if places := [place for place in places if not session.rows[place].is_context]:
            contexts.append(Context(session, places[session.key % len(places)], most_bytes))
    return contexts
