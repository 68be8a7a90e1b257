from hypothesis import given, settings
from hypothesis import strategies as st

from rubricstream.checks import History, compile_check
from rubricstream.checks.history import objects_in
from rubricstream.checks.phrases import tokens
from rubricstream.checks.provenance import Sourced
from rubricstream.checks.reading import Reading
from rubricstream.checks.words import WordPile, spaced, words
from tests.support.shop import call, user

TEXT = st.text("ab1 _é", max_size=12)
SCALARS = st.sampled_from(["1", 1, -1, 12, 1.5, True, None, "", 'a"b', "a\\", "é", '"id":1'])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "x", "y"]), inner)
)


@settings(derandomize=True, max_examples=60)
@given(st.lists(st.tuples(TEXT, st.lists(TEXT, max_size=30)), max_size=8))
def test_word_pile_searched_or_split_answers_as_a_set_would(turns):
    pile, known = WordPile(), set()
    for text, questions in turns:
        pile.add(spaced(text))
        known.update(words(text))
        for wanted in map(words, questions * 3):
            assert pile.holds(wanted) == known.issuperset(wanted)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(VALUES, max_size=5))
def test_record_as_results_come_is_what_walking_them_all_gives(responses):
    history, records = History(), {}
    for response in responses:
        history.add(call("get", response=response))
        for each in objects_in(response):
            if type(each.get("id")) in (str, int):
                records.setdefault(each["id"], {}).update(each)
        for identity in ("1", 1, -1, 12, "", 'a"b', "a\\", "é", "other"):
            assert history.record("id", identity) == records.get(identity)


@settings(derandomize=True, max_examples=300)
@given(st.text("ab1_-'./@ \n\t\x1c!", max_size=14))
def test_tokens_of_ascii_text_are_those_that_it_has_beside_other_letters(text):
    assert [*tokens(text), "é"] == tokens(f"{text} é")


def test_sourced_value_that_may_be_a_redacted_mailbox_says_so():
    history = History([user("I am redacted_email_aaaaaaaaaaaaaa@example.com.")])
    test = compile_check(Sourced(field="arguments.id"), {})
    assert "redacted address" in test(call("get", {"id": "mia_li_7"}), history)
    assert test(call("get", {"id": "W123"}), history).endswith("no user turn")


def test_shared_reading_after_a_new_row_is_made_again():
    history, roles = History([call("get")]), {"get": "read"}
    first = Reading.shared(history, roles)
    assert Reading.shared(history, roles) is first
    history.add(call("get"))
    assert Reading.shared(history, roles).of_role("read") == 0b11
