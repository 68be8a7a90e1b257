"""non_atomic: one score for several demands, each with a verb of its own."""

import re
from collections.abc import Iterator

from rubricstream.rubrics.diagnosis import Finding
from rubricstream_diagnoser.rift.screens.wording import (
    WORDS,
    any_form_of,
    blank_asides,
    blank_literals,
)
from rubricstream_diagnoser.rift.subject import Subject

_ADVERB = r"(?:(?:also|then|it|\w+ly) ){0,2}"
# Many verbs are nouns too ("risks and uses of"); what follows tells them apart.
_VERB = (
    rf"(?:{any_form_of(WORDS['reporting_verbs'] + WORDS['doing_verbs'])} (?!(?:of|and|or|is|are|for|from|in|as)\b)[\w$]"
    r"|asks? for \w|(?!across|plus|towards|versus)[a-z]{3,}s (?:an?|the|its|every)\b)"
)
_AUXILIARY = r"(?:is|are|has|have|should|must|does not|do not|never) [\w$]"
_DEMAND = re.compile(rf"\b(?:{_VERB}|{_AUXILIARY})|^\w+s |^the \w+ \w+s\b", re.IGNORECASE)
_FURTHER_DEMAND = re.compile(
    rf"(?:\band|;|, then) (?P<verb>{_ADVERB}(?:{_VERB}|{_AUXILIARY}))"
    rf"|(?:\band|;) (?P<clause>(?:the|its|every|each|all|no) (?:[\w-]+ ){{1,3}}{_AUXILIARY})"
    r"|\b(?:as well as|while also) (?P<participle>\w+ing \w)"
    r"|\. (?P<sentence>(?:It|The \w+) (?:(?:should|must) also|also) \w)"
)
_PARTIAL_CREDIT = re.compile(
    r"\b(?:points?|pts?|marks?) (?:for )?(?:each|per|apiece)\b|\bpartial credit\b|\n\s", re.IGNORECASE
)
_SUBORDINATE = re.compile(r"\b(?:that|which|who|where|whether|how|if|when|unless|because|either)\b", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[,;]|\.(?:\s|$)|$")


def find_bundles(subject: Subject) -> Iterator[Finding]:
    for criterion in subject.criteria:
        if not criterion.checked and (quote := _further_demand(criterion.text)):
            yield Finding(
                mode="non_atomic",
                source="text",
                item=criterion.id,
                quote=quote,
                why="A further demand shares the score, so an output that meets only one has no clear mark.",
                fix=f'Give "{quote}" a criterion of its own.',
            )


def _further_demand(text: str) -> str | None:
    if _PARTIAL_CREDIT.search(text):
        return None
    plain = blank_asides(blank_literals(text))
    for found in _FURTHER_DEMAND.finditer(plain):
        before = plain[: found.start()]
        # In "says that it is red and has wings", the second verb belongs to the one fact that is asked for.
        if _DEMAND.search(before) and not _SUBORDINATE.search(before.rpartition(",")[2]):
            start = found.start(found.lastgroup or 0)
            end = _CLAUSE_END.search(plain, found.end())
            return text[start : end.start() if end else None].strip()
    return None
