"""The same sessions in each format that users send. Spans and observations hold the tool calls alone."""

import csv
import gzip
import io
import json
from datetime import datetime

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from rubricstream.ids import digest

COLUMNS = ("id", "created_at", "session_id", "agent", "role", "action", "tool", "arguments", "response", "success")


def lines(values):
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def json_lines(sessions):
    return lines(row for rows in sessions for row in rows)


def gzipped(sessions):
    return gzip.compress(json_lines(sessions), compresslevel=1)


def json_array(sessions):
    return json.dumps([row for rows in sessions for row in rows], indent=1).encode()


def table(sessions):
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    writer.writerows([_text(row.get(name, "")) for name in COLUMNS] for rows in sessions for row in rows)
    return text.getvalue().encode()


def chats(sessions):
    return lines(
        {"agent": rows[0]["agent"], "session_id": rows[0]["session_id"], "messages": [*_messages(rows)]}
        for rows in sessions
    )


def langfuse(sessions):
    return lines(
        {"id": rows[0]["session_id"], "name": rows[0]["agent"], "observations": [*map(_observation, calls(rows))]}
        for rows in sessions
    )


def otlp_json(sessions):
    return lines({"resourceSpans": [{"scopeSpans": [{"spans": [*map(_span, calls(rows))]}]}]} for rows in sessions)


def otlp_protobuf(sessions):
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for span in (_span(row) for rows in sessions for row in calls(rows)):
        spans.add(
            trace_id=bytes.fromhex(span["traceId"]),
            span_id=bytes.fromhex(span["spanId"]),
            name=span["name"],
            start_time_unix_nano=int(span["startTimeUnixNano"]),
            attributes=[
                {"key": a["key"], "value": {"string_value": a["value"]["stringValue"]}} for a in span["attributes"]
            ],
        )
    return request.SerializeToString()


def calls(rows):
    return [row for row in rows if "tool" in row]


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _messages(rows):
    for row in rows:
        if "tool" not in row:
            yield {"role": row.get("role", "assistant"), "content": _text(row["response"])}
            continue
        call = {"name": row["tool"], "arguments": _text(row.get("arguments"))}
        yield {"role": "assistant", "tool_calls": [{"id": row["id"], "type": "function", "function": call}]}
        yield {"role": "tool", "tool_call_id": row["id"], "content": _text(row["response"])}


def _observation(row):
    facts = {"id": row["id"], "type": "TOOL", "name": row["tool"], "startTime": row["created_at"]}
    return facts | {"input": row.get("arguments"), "output": row["response"]}


def _span(row):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.agent.name": row["agent"],
        "gen_ai.conversation.id": row["session_id"],
        "gen_ai.tool.name": row["tool"],
        "gen_ai.tool.call.id": row["id"],
        "gen_ai.tool.call.arguments": _text(row.get("arguments")),
        "gen_ai.tool.call.result": _text(row["response"]),
    }
    return {
        "traceId": digest(row["session_id"])[:16] * 2,
        "spanId": digest(row["id"])[:16],
        "name": f"execute_tool {row['tool']}",
        "startTimeUnixNano": str(int(datetime.fromisoformat(row["created_at"]).timestamp() * 1e9)),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }
