"""From a value, whatever its syntax was, to records in the row format."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rubricstream.errors import InputError
from rubricstream.intake import RowParser
from rubricstream.settings import Settings
from rubricstream_ingest.shapes import langfuse, otlp
from rubricstream_ingest.shapes.conversations import SESSION_NAMES, Conversations, is_conversation
from rubricstream_ingest.shapes.loose import mappings, word
from rubricstream_ingest.shapes.messages import Message, is_message
from rubricstream_ingest.shapes.spans import RawSpan
from rubricstream_ingest.shapes.traces import Traces

Record = tuple[str, Any]
"""A place, and what should be a row."""

Reject = Callable[[str, str, object], None]
"""Takes a place, a reason and the value, which is not yet redacted."""

_SHAPES = ("otlp", "conversations", "langfuse")
_WRAPPERS = ("rows", "data", "records", "items", "results", "events", "logs", "spans", "traces", "labels")


def records_in(value: object, place: str) -> list[Record]:
    """The values of an array, also of one that an API has put in an object such as {"data": [...]}. Else the value."""
    if isinstance(value, dict) and value.keys().isdisjoint(("agent", "session_id", "id")):
        arrays = (value.get(name) for name in _WRAPPERS)
        value = next((array for array in arrays if isinstance(array, list) and mappings(array[:1])), value)
    if isinstance(value, list):
        return [(f"{place} #{number}", inner) for number, inner in enumerate(value, 1)]
    return [(place, value)]


class Shapes:
    """Rows are given back at once. Spans and conversations, whose parts come in any order, wait for `flush`."""

    def __init__(self, parser: RowParser, settings: Settings, reject: Reject) -> None:
        self._columns = parser.columns
        self._format = settings.format
        self._agent = settings.agent
        self._reject = reject
        self._conversations = Conversations(parser.redactor, settings.time_format)
        self._traces = Traces(parser.redactor, self._conversations, settings.agent)
        self._messages: dict[str | None, tuple[str, str, list[Message]]] = {}
        self.held = 0
        """How many values wait for `flush`."""

    def is_row(self, value: object) -> bool:
        if self._format in _SHAPES or type(value) is not dict:
            return False
        return "action" in value or "action" in self._columns.layout(tuple(value)).columns

    def add(self, value: object, place: str, agent: str, session_id: str | None = None) -> Iterator[Record]:
        """`agent` and `session_id` serve spans and conversations that name none."""
        opening = value[0] if isinstance(value, list) and value else {}
        if is_message(opening) and not self.is_row(opening) and word(opening, *SESSION_NAMES) is None:
            value = {"messages": value}
        if self.is_row(value):
            yield place, value
        elif self._hold(value, place, agent, session_id):
            self.held += 1
        else:
            for inner_place, inner in records_in(value, place):
                if self.is_row(inner) or not self._hold(inner, inner_place, agent, session_id):
                    yield inner_place, inner
                else:
                    self.held += 1

    def flush(self, *, final: bool) -> Iterator[Record]:
        """Unless `final`, a conversation's last calls are left for the request that has their results."""
        self.held = 0
        messages, self._messages = self._messages, {}
        for session_id, (place, agent, history) in messages.items():
            self._hold(history[0] | {"messages": history}, place, agent, session_id)
        yield from self._traces.records()
        yield from self._conversations.records(unanswered=final)

    def _hold(self, value: object, place: str, agent: str, session_id: str | None) -> bool:
        if not isinstance(value, dict):
            return False
        try:
            if self._may_be("otlp") and (otlp.is_request(value) or otlp.is_span(value)):
                spans = otlp.spans_of(value) if otlp.is_request(value) else [value]
                self._add_spans(spans, otlp.raw_span, place, agent)
            elif self._may_be("langfuse") and (langfuse.is_trace(value) or langfuse.is_observation(value)):
                observations = langfuse.observations_of(value) if langfuse.is_trace(value) else [value]
                self._add_spans(observations, langfuse.raw_span, place, agent)
            elif self._may_be("conversations") and is_conversation(value):
                self._conversations.add_record(value, place, self._agent or agent, session_id)
            elif self._may_be("conversations") and is_message(value):
                session_id = word(value, *SESSION_NAMES) or session_id
                self._messages.setdefault(session_id, (place, agent, []))[2].append(value)
            else:
                return False
        except (InputError, RecursionError) as error:
            self._reject(place, _reason(error), None)
        return True

    def _may_be(self, shape: str) -> bool:
        return self._format == shape or self._format not in _SHAPES

    def _add_spans(
        self, spans: Iterable[dict[str, Any]], read: Callable[[dict[str, Any]], RawSpan], place: str, agent: str
    ) -> None:
        for number, span in enumerate(spans, 1):
            try:
                self._traces.add(read(span), place, agent)
            except (InputError, RecursionError) as error:
                self._reject(f"{place} span {number}", _reason(error), None)


def _reason(error: Exception) -> str:
    return "nested too deeply (max_nesting)" if isinstance(error, RecursionError) else str(error)
