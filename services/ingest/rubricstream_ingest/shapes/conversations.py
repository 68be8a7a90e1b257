"""Rows from logged requests to a model, each of which may repeat the history of the one before."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from rubricstream.ids import digest
from rubricstream.intake.fields import read_time
from rubricstream.intake.redaction import Redactor
from rubricstream_ingest.shapes.loose import first, mapping, mappings, word
from rubricstream_ingest.shapes.messages import Message, Step, is_message, reply_messages, request_messages, steps_of
from rubricstream_ingest.shapes.step_ids import Named, name_steps

SESSION_NAMES = ("session_id", "sessionId", "conversation_id", "conversationId", "thread_id", "conversation")

_AGENT_NAMES = ("agent", "agent_name")
_TIME_NAMES = ("created_at", "timestamp", "time", "created")


class Request(NamedTuple):
    place: str
    agent: str
    session_id: str | None
    time: float | None
    steps: list[Step]


def is_conversation(record: dict[str, Any]) -> bool:
    body = _body(record)
    history = first(body, "messages", "input", "contents")
    if isinstance(history, str) and "messages" not in body:
        return "model" in body and "input" in body
    return any(map(is_message, mappings(history)))


@dataclass(slots=True)
class _Longest:
    """A request that no other one continues."""

    place: str
    agent: str
    session_id: str | None
    steps: list[tuple[Named, str]]
    """Each with a hash of the history up to it."""
    history: str


class Conversations:
    def __init__(self, redactor: Redactor, time_format: str | None) -> None:
        self._redactor = redactor
        self._time_format = time_format
        self._times: dict[str, float | None] = {}
        self._longest: dict[str, _Longest] = {}
        self._histories: dict[str, list[Message]] = {}

    def add_record(self, record: dict[str, Any], place: str, agent: str, session_id: str | None) -> None:
        """Take a request's body, alone or with its reply. `agent` and `session_id` serve where it names none."""
        body = _body(record)
        reply = first(record, "response", "response_body", "output", "completion")
        reply = first(mapping(reply), "body") or reply or {"choices": record.get("choices")}
        # The Responses API keeps the history itself, and a request only names the reply that it follows.
        messages = self._histories.get(word(body, "previous_response_id") or "", [])
        messages = messages + request_messages(body) + reply_messages(reply)
        if reply_id := word(mapping(reply), "id"):
            self._histories[reply_id] = messages
        facts = mapping(body.get("metadata")) | mapping(record.get("metadata")) | body | record
        time = read_time(first(facts, *_TIME_NAMES) or first(mapping(reply), *_TIME_NAMES), self._time_format)
        session_id = word(facts, *SESSION_NAMES) or session_id
        self.add(Request(place, word(facts, *_AGENT_NAMES) or agent, session_id, time, steps_of(messages)))

    def add(self, request: Request) -> None:
        history = digest(request.agent, request.session_id)
        steps: list[tuple[Named, str]] = []
        results: list[str] = []
        is_new = False
        for named in name_steps(request.steps, self._redactor):
            # Results are linked after the calls of their turn, as they came: the request that has them then
            # continues the one whose reply made the calls.
            if named.step.kind != "call" or named.step.opens_turn:
                history, results = self._link(history, results, request.time)[0], []
            history, is_new = self._link(history, [named.asked], request.time)
            steps.append((named, history))
            if named.id != named.asked:
                results.append(named.id)
        if results:
            history, is_new = self._link(history, results, request.time)
        if is_new:
            self._longest[history] = _Longest(request.place, request.agent, request.session_id, steps, history)

    def _link(self, history: str, links: list[str], time: float | None) -> tuple[str, bool]:
        """The hash of a longer history, and whether no request has had it yet."""
        is_new = False
        for link in links:
            self._longest.pop(history, None)
            history = digest(history, link)
            is_new = history not in self._times
            times = (self._times.get(history), time)
            self._times[history] = min((known for known in times if known is not None), default=None)
        return history, is_new

    def records(self, *, unanswered: bool) -> Iterator[tuple[str, dict[str, Any]]]:
        """Give and forget all rows so far. Without `unanswered`, a call waits for the request that has its result."""
        longest, times = list(self._longest.values()), self._times
        self._longest, self._times, self._histories = {}, {}, {}
        sessions: dict[str, str] = {}
        placed = [(request, request.session_id or _session_of(request, sessions)) for request in longest]
        answered = {
            (session_id, named.asked)
            for request, session_id in placed
            for named, _ in request.steps
            if named.step.answered
        }
        given: set[tuple[str, str, str]] = set()
        for request, session_id in placed:
            for named, history in request.steps:
                waits = not named.step.answered and (not unanswered or (session_id, named.asked) in answered)
                if not waits and (request.agent, session_id, named.id) not in given:
                    given.add((request.agent, session_id, named.id))
                    row_id = digest(session_id, named.id)
                    yield request.place, named.step.record(row_id, session_id, request.agent, times[history])


def _session_of(request: _Longest, sessions: dict[str, str]) -> str:
    """Requests that share a call are one conversation, also where one was cut at its start or has branched."""
    calls = [named.id for named, _ in request.steps if named.step.answered and named.step.has_random_id]
    session_id = next((sessions[call] for call in calls if call in sessions), calls[0] if calls else request.history)
    sessions.update(dict.fromkeys(calls, session_id))
    return session_id


def _body(record: dict[str, Any]) -> dict[str, Any]:
    return mapping(first(record, "request", "request_body", "body")) or record
