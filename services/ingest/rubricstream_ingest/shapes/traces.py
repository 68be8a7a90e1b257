"""Rows from the spans of a trace. A call may show in its tool's span and in many of a model's, and is one row."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

from cachetools import LRUCache

from rubricstream.ids import digest
from rubricstream.intake.redaction import Redactor
from rubricstream_ingest.shapes.conversations import Conversations, Request
from rubricstream_ingest.shapes.messages import Step
from rubricstream_ingest.shapes.spans import RawSpan, Span, read_span
from rubricstream_ingest.shapes.step_ids import Named, content_id, name_steps

_REMEMBERED_TRACES = 20_000
_CANDIDATES = 64


class _Call(NamedTuple):
    id: str
    call_id: str | None
    arguments: str


@dataclass(slots=True)
class _Memory:
    """What earlier parts of a trace gave, for when it comes in several. Losing it may repeat a call, never lose one."""

    session_id: str | None = None
    seen: set[str] = field(default_factory=set)
    repeats: set[str] = field(default_factory=set)
    unpaired: dict[tuple[bool, str | None], list[_Call]] = field(default_factory=lambda: defaultdict(list))

    def pair(self, call_row: str, step: Step, arguments: str, *, from_tool: bool) -> str | None:
        """The earlier row that shows the same call from the other side. If there is one, this row is a repeat."""
        if call_row in self.seen:
            return None
        self.seen.add(call_row)
        call = _Call(call_row, step.call_id, arguments)
        others = self.unpaired[not from_tool, step.name]
        # A tool's span often has no call id, and its framework may rewrite the arguments.
        possible = (p for p, other in enumerate(others) if not step.call_id or other.call_id in (None, step.call_id))
        first = next(possible, None)
        if first is None:
            self.unpaired[from_tool, step.name].append(call)
            return None
        self.repeats.add(call_row)
        near = chain([first], islice(possible, _CANDIDATES))
        return others.pop(next((p for p in near if others[p].arguments == arguments), first)).id


class _Found(NamedTuple):
    span: Span
    step: Step
    time: float | None


@dataclass(slots=True)
class _Trace:
    place: str
    agent: str | None
    last_resort: str
    spans: dict[str, Span] = field(default_factory=dict)
    _inherited: dict[tuple[str, str], str | None] = field(default_factory=dict)

    def agent_of(self, span: Span) -> str:
        service = None if (span.service or "").startswith("unknown_service") else span.service
        return self.inherited(span, "agent") or self.agent or service or self.last_resort

    def inherited(self, span: Span, fact: str) -> str | None:
        """What the span, or the nearest one above it, says."""
        path: list[str] = []
        above: Span | None = span
        value = None
        while above is not None:
            if (above.id, fact) in self._inherited:
                value = self._inherited[above.id, fact]
                break
            if value := getattr(above, fact):
                break
            # Marked at once, so that a circle of parents ends.
            self._inherited[above.id, fact] = None
            path.append(above.id)
            above = self.spans.get(above.parent_id or "")
        self._inherited.update({(span_id, fact): value for span_id in path})
        return value


class Traces:
    def __init__(self, redactor: Redactor, conversations: Conversations, agent: str | None) -> None:
        self._redactor = redactor
        self._conversations = conversations
        self._agent = agent
        self._open: dict[str, _Trace] = {}
        self._memories: LRUCache[str, _Memory] = LRUCache(_REMEMBERED_TRACES)

    def add(self, raw: RawSpan, place: str, default_agent: str) -> None:
        span = read_span(raw)
        trace = self._open.setdefault(raw.trace_id, _Trace(place, self._agent, default_agent))
        if span.steps and not span.parent_id:
            # Where only the model's client is traced, each request is a trace, and repeats the one before.
            self._conversations.add(Request(place, trace.agent_of(span), span.session_id, span.start, span.steps))
            span.steps = []
        trace.spans[span.id] = span

    def records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Give and forget all rows so far."""
        traces, self._open = self._open, {}
        for trace_id, trace in traces.items():
            spans = sorted(trace.spans.values(), key=lambda span: span.start or 0.0)
            memory = self._memories.setdefault(trace_id, _Memory())
            memory.session_id = memory.session_id or next((span.session_id for span in spans if span.session_id), None)
            found = self._steps(trace_id, trace, spans, memory)
            for row_id, (span, step, time) in sorted(found.items(), key=lambda entry: entry[1].time or 0.0):
                if row_id not in memory.repeats:
                    session_id = trace.inherited(span, "session_id") or memory.session_id or trace_id
                    yield trace.place, step.record(row_id, session_id, trace.agent_of(span), time)

    def _steps(self, trace_id: str, trace: _Trace, spans: list[Span], memory: _Memory) -> dict[str, _Found]:
        told = self._told(trace_id, trace, spans)
        found = {row_id: entry for row_id, entry in told.items() if entry.step.kind != "call"}
        for span in spans:
            if span.call is not None:
                found[span.id] = _Found(span, span.call, span.start)
                memory.pair(span.id, span.call, content_id(span.call.arguments, self._redactor), from_tool=True)
        for row_id, entry in told.items():
            if entry.step.kind != "call":
                continue
            # A request without a result or a tool's span was not carried out, or is not yet.
            if entry.step.answered:
                found[row_id] = entry
                arguments = content_id(entry.step.arguments, self._redactor)
                if (tool := found.get(memory.pair(row_id, entry.step, arguments, from_tool=False) or "")) is not None:
                    _complete(tool.step, entry.step)
        asked = {(step.call_id, step.name): step for _, step, _ in told.values() if not step.answered}
        for span in spans:
            if span.call and span.call.call_id and (request := asked.get((span.call.call_id, span.call.name))):
                _complete(span.call, request)
        return found

    def _told(self, trace_id: str, trace: _Trace, spans: list[Span]) -> dict[str, _Found]:
        """The steps that models' spans show. Those before the user's last words belong to earlier traces."""
        told: dict[str, _Found] = {}
        for span in spans:
            if not span.steps:
                continue
            named = list(name_steps(span.steps, self._redactor))
            agent, first_replied = trace.agent_of(span), len(named) - span.replied
            for place in range(_start_of_turn(named), len(named)):
                step, asked, name = named[place]
                time = span.end or span.start if place >= first_replied else span.start
                # Nested spans may each write the same result in their own way.
                row_id = digest(trace_id, asked) if step.has_random_id else digest(trace_id, agent, name)
                if row_id not in told or (step.answered and not told[row_id].step.answered):
                    told[row_id] = _Found(span, step, time)
        return told


def _start_of_turn(steps: list[Named]) -> int:
    users = [named.step.kind == "user" for named in steps]
    return next((place for place in range(len(users) - 1, 0, -1) if users[place] and not users[place - 1]), 0)


def _complete(call: Step, told: Step) -> None:
    """Many tools' spans leave out the content, which the model's have."""
    if call.arguments is None:
        call.arguments = told.arguments
    if call.response is None:
        call.response = told.response
    if told.success is False:
        call.success = False
