"""Whether an action reads, writes, hands off or replies."""

from collections.abc import Sequence

from rubricstream.checks import ActionRole
from rubricstream.checks.errors import is_reply
from rubricstream.checks.fields import text_of
from rubricstream.checks.names import name_words
from rubricstream.rows import Row

_READS = """get list search find read fetch lookup look query view show describe check count calculate compute think
    retrieve inspect browse grep glob ls cat status verify validate estimate analyze analyse summarize load"""
_WRITES = """create add insert update modify edit set change write put patch delete remove cancel send post book reserve
    pay charge refund return exchange transfer submit forward reply assign move rename upload save apply approve reject
    close schedule issue place publish deploy merge commit push replace enable disable suspend resume reset grant"""
_VERBS: dict[str, ActionRole] = {**dict.fromkeys(_READS.split(), "read"), **dict.fromkeys(_WRITES.split(), "write")}
_HANDOFFS = {"handoff", "handover", "escalate", "escalation", "human"}


def verb_of(action: str) -> str | None:
    # In `issue.get` and `schedule__list`, what comes first is a namespace.
    words = (*name_words(action.replace("__", ".").rpartition(".")[2]), *name_words(action))
    return next((word for word in words if word in _VERBS), None)


def role_of(action: str, rows: Sequence[Row]) -> ActionRole:
    """From the first verb in the name. Without one, an action that only acknowledges its arguments is a write."""
    if sum(map(is_reply, rows)) * 2 > len(rows):
        return "reply"
    words = name_words(action)
    if _HANDOFFS.intersection(words) or words[:2] in (["transfer", "to"], ["hand", "off"]):
        return "handoff"
    if verb := verb_of(action):
        return _VERBS[verb]
    sample = rows[:200]
    responses = {text_of(row.response) for row in sample}
    return "write" if len(responses) * 3 <= len({text_of(row.arguments) for row in sample}) else "read"
