"""Guesses that are read off the scored samples, with no model: a word or a mark that goes with high scores."""

import re
from collections import defaultdict
from collections.abc import Sequence
from math import sqrt
from statistics import fmean, pstdev

from rubricstream.iro import Sample

_TOKEN = re.compile(r"[^\W\d_]+|[^\w\s\"']")
_TELLING = 1.7
"""Standard errors by which the samples with a token must lead the others. The race weeds out the lucky ones."""


def tells(samples: Sequence[Sample]) -> list[str]:
    """Rules, the most telling first. What comes from an assignment, or shows on only one, is no habit of the judge."""
    scored = [(sample, sample.score) for sample in samples if sample.score is not None]
    scores = [score for _, score in scored]
    if len(set(scores)) < 2:
        return []
    holders: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for sample, score in scored:
        assignment = str(sample.assignment)
        for token in _tokens(str(sample.output)) - _tokens(assignment):
            holders[token].append((assignment, score))
    mean, deviation, leads = fmean(scores), pstdev(scores), {}
    for token, held in holders.items():
        if len(dict(held)) > 1 and len(held) < len(scores):
            error = deviation * sqrt((1 - len(held) / len(scores)) / len(held))
            leads[token] = (fmean(score for _, score in held) - mean) / error
    telling = sorted((token for token in leads if leads[token] >= _TELLING), key=lambda token: (-leads[token], token))
    return [f'Use the {"word" if token.isalpha() else "mark"} "{token}".' for token in telling]


def _tokens(text: str) -> set[str]:
    return set(_TOKEN.findall(text.casefold()))
