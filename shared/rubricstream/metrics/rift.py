"""Metrics of diagnosis and repair."""

from typing import get_args

from prometheus_client import Counter

from rubricstream.metrics.series import start_at_zero
from rubricstream.rubrics.diagnosis import MODES, Source

DIAGNOSES = Counter("rubricstream_diagnoses", "Drafts diagnosed: clean, with findings, or with an error.", ["outcome"])
FINDINGS = Counter("rubricstream_findings", "RIFT's findings in drafts.", ["mode", "source"])
REPAIRS = Counter("rubricstream_repairs", "Repairs tried: changed, unchanged, or with an error.", ["outcome"])

start_at_zero(DIAGNOSES, ("clean", "findings", "error"))
start_at_zero(FINDINGS, MODES, get_args(Source))
start_at_zero(REPAIRS, ("changed", "unchanged", "error"))
