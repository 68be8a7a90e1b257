"""What a span says of an agent, by the GenAI and OpenInference conventions and those of common frameworks."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rubricstream_ingest.shapes.loose import first, mapping, mappings, opened, word
from rubricstream_ingest.shapes.messages import (
    Message,
    Step,
    reply_messages,
    reports_error,
    request_messages,
    result_of,
    steps_of,
)

_KINDS = ("gen_ai.operation.name", "openinference.span.kind", "langfuse.observation.type", "traceloop.span.kind")
_TOOL_KINDS = {"execute_tool", "tool"}
_AGENT_KINDS = {"invoke_agent", "agent"}
_MODEL_KINDS = {"chat", "generate_content", "text_completion", "llm", "generation"}
_TOOLS = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_CALL_IDS = ("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id")
_INPUTS = ("input.value", "langfuse.observation.input", "traceloop.entity.input")
_OUTPUTS = ("output.value", "langfuse.observation.output", "traceloop.entity.output")
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "gen_ai.tool.arguments", "gen_ai.tool.input", "tool_arguments"),
    *("gcp.vertex.agent.tool_call_args", "ai.toolCall.args", "ai.toolCall.input", "tool_call.function.arguments"),
    *("tool.arguments", "tool.input", *_INPUTS),
)
_RESULTS = (
    *("gen_ai.tool.call.result", "gen_ai.tool.result", "gen_ai.tool.output", "tool_response"),
    *("gcp.vertex.agent.tool_response", "ai.toolCall.result", "ai.toolCall.output"),
    *("tool.result", "tool.output", *_OUTPUTS),
)
_AGENTS = ("gen_ai.agent.name", "agent.name", "agent_name")
_SESSIONS = (
    *("gen_ai.conversation.id", "session.id", "langfuse.session.id", "gcp.vertex.agent.session_id"),
    "traceloop.association.properties.session_id",
)
_EVENT_ROLES = {"gen_ai.user.message": "user", "gen_ai.assistant.message": "assistant", "gen_ai.tool.message": "tool"}
_WRAPPERS = ("message", "tool_call", "message_content")
_LONGEST_PATH = 12


class Event(NamedTuple):
    name: str
    attributes: dict[str, Any]


class RawSpan(NamedTuple):
    """A span as any of the formats has it."""

    trace_id: str
    id: str
    parent_id: str | None
    name: str
    start: float | None
    end: float | None
    attributes: dict[str, Any]
    events: list[Event]
    failed: bool
    message: str | None
    service: str | None


@dataclass(slots=True)
class Span:
    """All that is kept of a span until its trace is read."""

    id: str
    parent_id: str | None
    start: float | None
    end: float | None
    agent: str | None
    session_id: str | None
    service: str | None
    call: Step | None = None
    """Of a tool's span."""
    steps: list[Step] = field(default_factory=list)
    """Of a model's span: its history, then its reply."""
    replied: int = 0
    """How many of the steps are the reply."""


def read_span(raw: RawSpan) -> Span:
    attributes = {name: value for event in raw.events for name, value in event.attributes.items()} | raw.attributes
    kinds = {str(attributes[name]).lower() for name in _KINDS if name in attributes}
    agent = word(attributes, *_AGENTS)
    if kinds & _AGENT_KINDS:
        agent = agent or word(attributes, "graph.node.id") or raw.name.removeprefix("invoke_agent").strip()
    span = Span(raw.id, raw.parent_id, raw.start, raw.end, agent, word(attributes, *_SESSIONS), raw.service)
    if kinds & _TOOL_KINDS or (not kinds and (word(attributes, *_TOOLS) or raw.name.startswith("execute_tool "))):
        span.call = _call(raw, attributes)
    elif kinds & _MODEL_KINDS or not kinds:
        history, reply = _messages(raw, attributes, is_model=bool(kinds))
        span.steps, span.replied = steps_of(history + reply), len(steps_of(reply))
    return span


def _call(raw: RawSpan, attributes: dict[str, Any]) -> Step:
    arguments, result = opened(first(attributes, *_ARGUMENTS)), first(attributes, *_RESULTS)
    call_id = word(attributes, *_CALL_IDS)
    for event in raw.events:
        content = first(event.attributes, "content", "message", "value", "payload") or event.attributes
        name = event.name.lower()
        if arguments is None and name.endswith(("tool.message", "input", "arguments")):
            arguments = opened(first(event.attributes, "input", "arguments") or content)
        elif result is None and name.endswith(("choice", "output", "result")):
            result = first(event.attributes, "output", "result") or content
    messages = mappings(attributes.get("gen_ai.input.messages")) + mappings(attributes.get("gen_ai.output.messages"))
    for step in steps_of(messages):
        if step.kind == "call":
            arguments = step.arguments if arguments is None else arguments
            result = step.response if result is None else result
    result = result_of(result)
    failed = raw.failed or "error.type" in attributes or attributes.get("gen_ai.tool.status") == "error"
    if failed and result is None:
        result = word(attributes, "exception.message") or raw.message or word(attributes, "error.type")
    name = word(attributes, *_TOOLS, "traceloop.entity.name") or raw.name.removeprefix("execute_tool").strip()
    return Step("call", result, name, call_id, arguments, not failed and not reports_error(result))


def _messages(raw: RawSpan, attributes: dict[str, Any], *, is_model: bool) -> tuple[list[Message], list[Message]]:
    history = (
        request_messages(first(attributes, "gen_ai.input.messages", "gcp.vertex.agent.llm_request"))
        or _numbered(attributes, "llm.input_messages.", "gen_ai.prompt.")
        or [_event_message(event, _EVENT_ROLES[event.name]) for event in raw.events if event.name in _EVENT_ROLES]
    )
    reply = (
        reply_messages(first(attributes, "gen_ai.output.messages", "gcp.vertex.agent.llm_response"))
        or _numbered(attributes, "llm.output_messages.", "gen_ai.completion.")
        or [_event_message(event, "assistant") for event in raw.events if event.name == "gen_ai.choice"][:1]
    )
    if is_model:
        history = history or request_messages(first(attributes, *_INPUTS))
        reply = reply or reply_messages(first(attributes, *_OUTPUTS))
    return history, reply


def _event_message(event: Event, role: str) -> Message:
    content = first(event.attributes, "content", "message")
    return event.attributes | {"role": role} | (mapping(content) or {"content": mappings(content) or content})


def _numbered(attributes: dict[str, Any], *prefixes: str) -> list[Message]:
    """Messages that are spread over attributes such as llm.input_messages.0.message.tool_calls.1.tool_call.id."""
    tree: dict[str, Any] = {}
    for name, value in attributes.items():
        if not name.startswith(prefixes):
            continue
        *path, last = [part for part in name.split(".")[2:] if part not in _WRAPPERS] or [""]
        branch = tree
        for part in path[:_LONGEST_PATH]:
            if not isinstance(branch.get(part), dict):
                branch[part] = {}
            branch = branch[part]
        branch[last] = value
    return mappings(_with_lists(tree))


def _with_lists(tree: object) -> object:
    if not isinstance(tree, dict):
        return tree
    if all(name.isdecimal() for name in tree):
        return [_with_lists(tree[name]) for name in sorted(tree, key=lambda name: (len(name), name))]
    return {name: _with_lists(branch) for name, branch in tree.items()}
