"""The gateway that every model call goes through."""

from rubricstream.llm.calls import (
    TRIES,
    BadReply,
    BudgetSpent,
    ModelUnavailable,
    ProviderDown,
    Reply,
    Request,
)
from rubricstream.llm.gateway import Gateway
from rubricstream.settings.models import Role

__all__ = [
    "TRIES",
    "BadReply",
    "BudgetSpent",
    "Gateway",
    "ModelUnavailable",
    "ProviderDown",
    "Reply",
    "Request",
    "Role",
]
