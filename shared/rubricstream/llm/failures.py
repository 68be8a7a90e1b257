"""What a provider's error means: whose fault it is, whether to try again, and whether it may have been billed."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import StrEnum
from http import HTTPStatus
from typing import NamedTuple

from rubricstream.errors import SetupError
from rubricstream.llm.calls import BadReply, ProviderDown


class Kind(StrEnum):
    KEY = "key"
    MODEL = "model"
    QUOTA = "quota"
    REFUSED = "refused"
    BUSY = "busy"
    UNREACHABLE = "unreachable"
    FAILED = "failed"
    DEADLINE = "deadline"


class Failure(NamedTuple):
    kind: Kind
    message: str
    """Free of keys, and safe to print."""
    retry_after: float | None

    @property
    def may_be_billed(self) -> bool:
        return self.kind in {Kind.FAILED, Kind.DEADLINE}

    @property
    def may_pass(self) -> bool:
        return self.kind in {Kind.BUSY, Kind.UNREACHABLE, Kind.FAILED}

    def as_error(self, model: str) -> SetupError | BadReply | ProviderDown:
        match self.kind:
            case Kind.KEY:
                return SetupError(
                    f"The provider of {model!r} refused the key. Check its API key variable, in the environment or "
                    f"in .env. It said: {self.message}"
                )
            case Kind.MODEL:
                return SetupError(
                    f"The provider has no model {model!r}. Check --model, and --api-base if given. "
                    f"It said: {self.message}"
                )
            case Kind.REFUSED:
                return BadReply(f"{model} refused the request: {self.message}")
            case Kind.QUOTA:
                return ProviderDown(f"The account for {model} has no credit left: {self.message}")
            case Kind.UNREACHABLE:
                return ProviderDown(f"Cannot connect to the server of {model}: {self.message}")
            case _:
                return ProviderDown(f"{model} is not available: {self.message}")


_OVERLOADED = 529
_OUTCOME_UNKNOWN = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.UNPROCESSABLE_ENTITY}
"""LiteLLM gives 422 to a reply that it cannot read, which the provider has billed."""
_NO_CREDIT = re.compile(r"insufficient_quota|exceeded your current quota|credit balance", re.I)
_BAD_KEY = re.compile(r"api.key.(not.valid|invalid|expired)", re.I)
_BAD_MODEL = re.compile(r"not a valid model|invalid model|unknown model|model.{0,80}(not.found|not exist)", re.I)
_MODERATED = re.compile(r"moderation|flagged", re.I)
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.I)
_SECRET_FORM = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=key=)[^&\s'\"]+|(?<=Bearer )\S+|\bsk-[\w*.-]+|\S*\*{4}\S*")
_SHORTEST_SECRET = 6
_MESSAGE_LENGTH = 300


def explain(error: Exception, now: float) -> Failure:
    return Failure(_kind(error), _scrub(str(error)), _retry_after(error, now))


def _kind(error: Exception) -> Kind:
    if any(type(cause).__name__ in {"ConnectError", "ConnectTimeout"} for cause in _causes(error)):
        return Kind.UNREACHABLE
    status, text = getattr(error, "status_code", None), str(error)
    if status in {HTTPStatus.SERVICE_UNAVAILABLE, _OVERLOADED} or "overloaded_error" in text:
        return Kind.BUSY
    if not isinstance(status, int) or not 400 <= status < 500 or status in _OUTCOME_UNKNOWN:
        return Kind.FAILED
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        # Gemini words its limits per minute as OpenAI words an empty account.
        return Kind.QUOTA if _NO_CREDIT.search(text) and "RESOURCE_EXHAUSTED" not in text else Kind.BUSY
    if status == HTTPStatus.PAYMENT_REQUIRED or _NO_CREDIT.search(text):
        return Kind.QUOTA
    if status in {HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN} or _BAD_KEY.search(text):
        return Kind.REFUSED if _MODERATED.search(text) else Kind.KEY
    if status == HTTPStatus.NOT_FOUND or _BAD_MODEL.search(text):
        return Kind.MODEL
    return Kind.REFUSED


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _retry_after(error: Exception, now: float) -> float | None:
    """The header holds seconds or a date."""
    for cause in _causes(error):
        headers = getattr(cause, "litellm_response_headers", None)
        headers = headers or getattr(getattr(cause, "response", None), "headers", None) or {}
        if value := headers.get("retry-after"):
            with suppress(ValueError):
                return max(0.0, float(value))
            with suppress(ValueError):
                return max(0.0, float(parsedate_to_datetime(value).timestamp()) - now)
    return None


def _scrub(text: str) -> str:
    secrets = {value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[hidden]")
    # LiteLLM appends tracebacks, and puts its own class names in front.
    text = re.sub(r"^(litellm\.\w+: |\w+Error: )+", "", text.split("Traceback (most recent")[0])
    text = _SECRET_FORM.sub("[hidden]", text[: 4 * _MESSAGE_LENGTH])
    return " ".join("".join(sign if sign.isprintable() else " " for sign in text).split())[:_MESSAGE_LENGTH]
