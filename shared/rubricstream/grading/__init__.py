"""Rows and sessions in, verdicts out. Nothing here waits for a model or touches a store."""

from rubricstream.grading.compiled import CompiledRubric, RubricSet
from rubricstream.grading.revision import revise
from rubricstream.grading.session import SessionGrader, grade_session, lacks_history

__all__ = ["CompiledRubric", "RubricSet", "SessionGrader", "grade_session", "lacks_history", "revise"]
