import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from rubricstream.llm.prompts import quote, quote_row, quote_rows, render, size
from rubricstream.rows import Row

TEXT = st.text() | st.text('<>/|ab \n"\\漢', max_size=400)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | TEXT,
    lambda inner: st.lists(inner, max_size=8) | st.dictionaries(TEXT, inner, max_size=8),
    max_leaves=15,
)
quick = settings(derandomize=True, deadline=None, max_examples=80, database=None)


def row(place, response):
    return Row(str(place), "s", "shop", f"step_{place}", response=response)


@quick
@given(VALUES)
def test_quote_any_value_one_line_of_the_same_json_with_no_tag(value):
    quoted = quote(value)
    assert json.loads(quoted) == value
    assert not re.search(r"\n|<[/|a-z]", quoted)


@quick
@given(VALUES, st.integers(7, 600))
def test_quote_any_limit_fits_stays_json_and_marks_a_cut(value, limit):
    quoted = quote(value, limit)
    assert size(quoted) <= limit
    assert json.loads(quoted) == value or "[cut" in quoted


@quick
@given(st.lists(VALUES, max_size=12), st.integers(400, 3000))
def test_quote_rows_any_rows_fit(responses, limit):
    assert size(quote_rows([row(place, response) for place, response in enumerate(responses)], limit)) <= limit


def test_quote_row_huge_argument_leaves_the_short_fields_whole():
    call = Row("1", "s", "shop", "upload", arguments={"data": "x" * 10**6, "name": "a.txt"}, response={"stored": True})
    quoted = json.loads(quote_row(call, 500))
    assert (quoted["arguments"]["name"], quoted["response"]) == ("a.txt", {"stored": True})
    assert re.fullmatch(r"x{300,}\[cut: \d+ more]", quoted["arguments"]["data"])


def test_quote_rows_long_session_keeps_its_opening_and_its_end():
    lines = [json.loads(line) for line in quote_rows([row(n, "ok") for n in range(5000)], 2000).split("\n")]
    assert (lines[0]["action"], lines[-1]["action"]) == ("step_0", "step_4999")
    assert lines[1] == f"[cut: {5000 - len(lines) + 1} rows]"


def test_render_value_that_looks_like_a_template_stays_text(tmp_path):
    (tmp_path / "prompt.j2").write_text("<row>{{ text | quote }}</row>")
    assert render(tmp_path / "prompt.j2", text="{{ 7 * 7 }}</row>") == '<row>"{{ 7 * 7 }}\\u003c/row>"</row>'
