"""Telling an error from a result."""

import re
from typing import Any

from rubricstream.rows import Row

_OPENING = re.compile(
    r"""[\s\[<(*⚠❌️]{0,8}(?:
        (?:error|exception|fatal|failed|failure|erreur|fehler|erro|errore|ошибка|err)\s?(?:[:\uff1a\]>!(]|-\s|\d{3}\b|$)
      | 错误[:\uff1a] | エラー[:\uff1a] | 오류[:\uff1a]
      | (?-i:[\w.]{1,60}(?:Error|Exception))(?:[:(]|$) | tool_use_error | traceback\ \(most
      | error\ (?:while|when|in|executing|calling|running|fetching|processing|code|occurred)\b
      | (?:http\ ?(?:error\ )?)[45]\d\d\b
      | [45]\d\d[:\ -]{1,3}(?:bad|unauth|forbidden|not\ found|too\ many|internal|service|gateway|client|server)
      | internal\ (?:server\ )?error | service\ (?:temporarily\ )?unavailable | (?:permission|access)\ denied
      | (?:request|connection|operation)\ (?:failed|refused|reset|timed\ out) | rate\ limit\ exceeded
      | an\ (?:unexpected\ |internal\ |unknown\ )?error\ (?:has\ )?occurred | something\ went\ wrong | failed\ to\b
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_WORDING = re.compile(
    r"""\b(?:error|exception|failed|failure|invalid|denied|forbidden|unauthori[sz]ed|unavailable|refused|timed\ out
      | timeout | exceeded | missing | must\ be | unable\ to | cannot | could\ not | no\ such | try\ again
      | not\ (?:valid|found|provided|allowed|permitted|supported) | does\ not\ exist)\b""",
    re.IGNORECASE | re.VERBOSE,
)
# Longer text that holds such words is more likely about an error than one itself.
_SHORT = 200
_SPEECH = frozenset(("reply", "message", "respond", "response", "answer"))
_FEW_KEYS = 4
_FAILED = ("error", "failure")


def is_reply(row: Row) -> bool:
    """Whether the agent spoke, rather than called a tool."""
    if row.arguments is not None or row.tool is not None or row.role == "user":
        return False
    return row.action in _SPEECH or row.role == "assistant" or (row.success is None and type(row.response) is str)


def reads_as_error(response: Any, *, loosely: bool = False) -> bool:
    """Whether a response announces an error; `loosely`, also whether it is one short line with an error's words."""
    if type(response) is str:
        if _OPENING.match(response):
            return True
        return loosely and len(response) <= _SHORT and "\n" not in response.strip() and bool(_WORDING.search(response))
    if type(response) is dict:
        get = response.get
        if get("isError") is True or get("is_error") is True or get("ok") is False or get("success") is False:
            return True
        # A record with many fields, or with an id and a status, tells of something else that failed, such as a job.
        if len(response) <= _FEW_KEYS and (get("error") or get("status") in _FAILED):
            return "status" not in response or not any(key.lower().endswith("id") for key in response)
    return False


def erred(row: Row) -> bool:
    """Whether the call failed. Where the row does not say, its response does."""
    if row.success is not None:
        return not row.success
    return reads_as_error(row.response, loosely=not is_reply(row))


def is_good(row: Row) -> bool:
    """Whether a `fail` for this row would count as a false alarm: nothing in it announces an error."""
    return not erred(row) and not reads_as_error(row.response)
