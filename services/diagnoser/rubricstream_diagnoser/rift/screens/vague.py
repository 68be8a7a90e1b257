"""subjective: a word of taste that nothing in the criterion pins down."""

import re
from collections.abc import Iterator

from rubricstream.rubrics.diagnosis import Finding
from rubricstream_diagnoser.rift.screens.wording import REPORTED_CLAUSE, WORDS, any_of, blank_literals
from rubricstream_diagnoser.rift.subject import Subject

_QUALITY = any_of(WORDS["qualities"])
_LINK = rf"(?:^|\b{any_of(WORDS['linking_verbs'])} )(?:(?:not|very|too|\w+ly|both|quite|more) ){{0,2}}"
_NO_NOUN = r"(?= ?(?:[.,;]|$)| (?:and|or|but|for|to|in|with|enough|throughout|overall|yet|without)\b)"
_VAGUE = re.compile(
    # Said of the work itself ("is clear", "a friendly tone"), not of its topic ("natural gas", "clear the cache").
    rf"{_LINK}(?P<predicate>{_QUALITY}){_NO_NOUN}"
    rf"|\b(?P<attribute>(?!natural language){_QUALITY}(?:,? (?:and )?[\w-]+)?? {any_of(WORDS['aspects'])}s?)\b"
    rf"|\b(?:feels|sounds|{any_of(WORDS['matters_of_taste'])} is) (?P<impression>[a-z]+){_NO_NOUN}"
    rf"|\b(?P<manner>{any_of(WORDS['manners'])})\b",
    re.IGNORECASE,
)
_ANCHOR = re.compile(
    r":\s|\(|\bi\.e\b|\be\.g\b|\b(?:meaning|means|defined as|that is|such as|namely|measured by|judged by|by \w+ing"
    r"|at (?:most|least)|(?:more|fewer|less|longer) than|(?:under|within|below) \d)",
    re.IGNORECASE,
)
_PLAIN_STATEMENT = re.compile(r"clearly \w+", re.IGNORECASE)


def find_vague_terms(subject: Subject) -> Iterator[Finding]:
    for criterion in subject.criteria:
        if not criterion.checked and (span := _vague_span(criterion.text)):
            quote = criterion.text[slice(*span)]
            yield Finding(
                mode="subjective",
                source="text",
                item=criterion.id,
                quote=quote,
                why=f'Nothing says what counts as "{quote}", so two graders can differ on the same output.',
                fix=f'Replace "{quote}" with what a grader would see: a count, a named element or an example.',
            )


def _vague_span(text: str) -> tuple[int, int] | None:
    plain = blank_literals(text)
    reported = REPORTED_CLAUSE.search(plain)
    last_anchor = max((anchor.start() for anchor in _ANCHOR.finditer(plain)), default=-1)
    for found in _VAGUE.finditer(plain, 0, reported.start() if reported else len(plain)):
        start, end = found.span(found.lastgroup or 0)
        # "Clearly states the dose" is decided by whether the dose is stated.
        if end > last_anchor and not _PLAIN_STATEMENT.match(plain, start):
            return start, end
    return None
