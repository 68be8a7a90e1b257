"""Checks: items that code can decide."""

from rubricstream.checks.base import compile_check
from rubricstream.checks.history import History
from rubricstream.checks.vocabulary import ActionRole, Check, combine, implies, parts, scope_of
from rubricstream.checks.wording import describe

__all__ = ["ActionRole", "Check", "History", "combine", "compile_check", "describe", "implies", "parts", "scope_of"]
