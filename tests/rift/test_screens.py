import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rubricstream.errors import InputError
from rubricstream_diagnoser.rift.screens import screen
from rubricstream_diagnoser.rift.screens.wording import WORDS
from rubricstream_diagnoser.rift.subject import MAX_CRITERIA, Subject


def found(*criteria):
    findings = screen(Subject.from_text("A task.", "\n".join(f"- {text}" for text in criteria)))
    return [(finding.mode, finding.quote) for each in findings.values() for finding in each]


@pytest.mark.parametrize(
    ("text", "criteria"),
    [
        ("5 pts: Has a title.\n\n-2 points: Has 3 typos.", ["Has a title.", "Has 3 typos."]),
        ("1. Has a title.\r\n2) [+3 pts] Has a date.", ["Has a title.", "Has a date."]),
        ("5 pts: Has a title. 3 pts: Has a date.", ["Has a title.", "Has a date."]),
        ("5 pts: Has a title. It is bold.", ["Has a title. It is bold."]),
        ("Has a title. Has a date.", ["Has a title.", "Has a date."]),
        ("# Form\nThe answer:\n  - has a title\n  - has a date", ["has a title", "has a date"]),
        ("- Length:\n  2 if short\n  0 if long\n- Has a date", ["Length:\n  2 if short\n  0 if long", "Has a date"]),
        ("A PASS means (1) it ends; (2) it pays. KILL on a breach.", ["it ends", "it pays"]),
        ("1 pts: Has a\ntitle.\n1 pts: Has a date.", ["Has a\ntitle.", "Has a date."]),
        ("3.5 is the answer.", ["3.5 is the answer."]),
    ],
)
def test_split_common_layouts_gives_their_criteria(text, criteria):
    assert [criterion.text for criterion in Subject.from_text("", text).criteria] == criteria


@pytest.mark.parametrize("text", ["", " \n ", "- x\n" * (MAX_CRITERIA + 1), "x" * 500_001, "x" * 10_001], ids=len)
def test_split_empty_or_huge_rubric_is_refused(text):
    with pytest.raises(InputError, match="the rubric has"):
        Subject.from_text("", text)


@pytest.mark.parametrize(
    ("criterion", "finding"),
    [
        ("The summary is clear.", ("subjective", "clear")),
        ("Keeps a friendly tone throughout.", ("subjective", "friendly tone")),
        ("Covers the topic adequately.", ("subjective", "adequately")),
        ("Names the drug and gives its dose.", ("non_atomic", "gives its dose")),
        ("The title is bold and the date is last.", ("non_atomic", "the date is last")),
        ("The answer should define it and compare it with radar.", ("non_atomic", "compare it with radar")),
    ],
)
def test_screen_flawed_criterion_quotes_the_words_at_fault(criterion, finding):
    assert found(criterion) == [finding]


@pytest.mark.parametrize(
    "criterion",
    [
        "Is concise, meaning under 50 words.",
        "Explains why the vaccine is effective.",
        "Says how to clear the cache.",
        "Mentions natural language processing.",
        'Ends with "the service is excellent".',
        "Clearly states the dose.",
        "Names the risks and uses of aspirin.",
        "Says that the bird is red and has a crest.",
        "The name and the date are given.",
        "Names the drug and gives its dose (1 point each).",
    ],
)
def test_screen_sound_criterion_that_looks_flawed_is_silent(criterion):
    assert found(criterion) == []


def test_screen_reworded_criterion_is_a_repeat_of_the_first():
    assert found("Cites two sources.", "Has a title.", "2 sources are cited.") == [
        ("redundant_criteria", "2 sources are cited.")
    ]


@pytest.mark.parametrize(
    "pair",
    [
        ("Gives the dose for adults.", "Gives the dose for children."),
        ("Runs the model with 5 seeds.", "Runs the model with 10 seeds."),
        ("Mentions the price.", "Does not mention the price."),
        ("Converts metres to feet.", "Converts feet to metres."),
        ("Defines the two methods.", "Compares the two methods."),
        ("Lists methods of filtering.", "Lists methods of adaptive filtering."),
    ],
)
def test_screen_same_frame_with_another_slot_is_no_repeat(pair):
    assert found(*pair) == []


PIECES = [*WORDS["qualities"][:20], *WORDS["doing_verbs"][:20], "is", "and", "the", *',.;"()$İßé\n']


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40))
def test_screen_any_text_quotes_only_what_the_criterion_holds(pieces):
    subject = Subject.from_text("", "Names it " + " ".join(pieces) + "\nHas a date.")
    for finding in (finding for each in screen(subject).values() for finding in each):
        assert finding.quote
        assert finding.quote in subject.criteria[int(finding.item) - 1].text
