"""Metrics of diagnosis and repair."""

from prometheus_client import Counter

DIAGNOSES = Counter("rubricstream_diagnoses", "Drafts diagnosed: clean, with findings, or with an error.", ["outcome"])
FINDINGS = Counter("rubricstream_findings", "RIFT's findings in drafts.", ["mode", "source"])
REPAIRS = Counter("rubricstream_repairs", "Repairs tried: changed, unchanged, or with an error.", ["outcome"])
