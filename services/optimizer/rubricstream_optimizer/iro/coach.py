"""The coach service: instruction jobs, in a queue of their own so that they never delay learning from labels."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection

from rubricstream.events import Event, Job, Topic
from rubricstream.ids import digest
from rubricstream.iro import Budget
from rubricstream.llm import Gateway, Role
from rubricstream.metrics import iro as metrics
from rubricstream.metrics.bounds import Bounded
from rubricstream.metrics.pipeline import JOBS, MOST_CLUSTERS
from rubricstream.rubrics.model import Cluster, Rubric
from rubricstream.runtime.service import Clock, Effects, Origin, Service
from rubricstream.samples import load_sample
from rubricstream.settings import Settings
from rubricstream.store import Store, jobs, slices, versions
from rubricstream.store.jobs import JobRecord
from rubricstream.store.purchases import StoredLedger
from rubricstream_optimizer.iro.instructions import Advice, CannotSeek, seek_instruction
from rubricstream_optimizer.iro.models import Models

ROLES = (Role.GENERATOR, Role.OPTIMIZER)
_KIND = "instruct"
_clusters = Bounded(MOST_CLUSTERS)


class Coach(Service):
    name = "coach"
    topics = (Topic.INSTRUCTIONS,)

    def __init__(self, settings: Settings, store: Store, gateway: Gateway, clock: Clock = time.time) -> None:
        self._settings, self._store, self._gateway, self._clock = settings, store, gateway, clock

    async def handle(self, events: Sequence[Event], origin: Origin) -> Effects:
        """An outage or a spent budget is a `TryLater`. Replies and labels that were paid for by then are kept."""
        effects = Effects()
        if self._settings.instruction_budget and all(map(self._gateway.model_for, ROLES)):
            for job_id, rubric in self._due([event for event in events if isinstance(event, Job)]).items():
                effects.add(await self._run(job_id, rubric))
        return effects

    def _due(self, asked: Sequence[Job]) -> dict[str, Rubric]:
        """A job's id comes from what decides its scores, so a new version with the same checks starts none."""
        due = {}
        with self._store.read() as db:
            chosen = set(_busiest_calls(db)[: self._settings.instruction_clusters])
            for job in asked:
                if (job.agent, job.action) not in chosen:
                    continue
                rubric = versions.head(db, Cluster(job.agent, job.action)).current
                if rubric is None or rubric.version != job.version or rubric.provisional:
                    continue
                job_id = digest(_KIND, rubric.cluster, _scoring(rubric))
                if all(earlier.outcome == "skipped" for earlier in jobs.load(db, id=job_id)):
                    due[job_id] = rubric
        return due

    async def _run(self, job_id: str, rubric: Rubric) -> Effects:
        budget = Budget(self._settings.instruction_budget, StoredLedger(self._store, job_id, self._clock))
        record = partial(JobRecord, job_id, rubric.cluster, _KIND, rubric.version, budget=budget.limit)
        models = Models(self._gateway, job_id)
        sample = await asyncio.to_thread(load_sample, self._store, rubric.provenance.snapshot)
        sessions = sample.sessions(rubric.action) if sample else []
        names = _clusters(rubric.agent, rubric.action or "")
        try:
            advice = await seek_instruction(models, rubric, sessions, budget, self._settings)
        except CannotSeek as error:
            return self._finish(record(self._clock(), "skipped", str(error), spent=0, details={}))
        finally:
            metrics.SPEND.labels(_KIND).inc(models.spend)
            metrics.LABELS_LEFT.labels(_KIND, *names).set(budget.left)
        outcome = "suggested" if advice.instruction else "hackable" if advice.hacks else "nothing"
        details = _details(advice) | {
            "cost": self._gateway.spent(job_id),
            "model": self._gateway.model_for(Role.GENERATOR),
        }
        effects = self._finish(record(self._clock(), outcome, advice.summary, spent=budget.used, details=details))
        gain = advice.gain.mean if advice.instruction and advice.gain else None
        effects.after += [
            partial(metrics.GAIN.labels(_KIND, *names).set, gain or 0.0),
            partial(metrics.HACKABLE.labels(*names).set, bool(advice.hacks)),
        ]
        return effects

    def _finish(self, record: JobRecord) -> Effects:
        return Effects(
            writes=[partial(jobs.save, job=record)],
            after=[
                JOBS.labels(_KIND, record.outcome).inc,
                partial(metrics.LABELS_USED.labels(_KIND).inc, record.spent),
            ],
        )


def _busiest_calls(db: Connection) -> list[tuple[str, str]]:
    """Clusters of replies are left out: they have no arguments for an instruction to improve."""
    counts = slices.counts(db)
    replies = {
        (rubric.agent, action)
        for rubric in versions.current(db)
        for action, role in rubric.roles.items()
        if role == "reply"
    }
    return sorted(counts.keys() - replies, key=lambda cluster: (-counts[cluster], cluster))


def _scoring(rubric: Rubric) -> list[str]:
    return sorted(item.model_dump_json(include={"check", "kills"}) for item in rubric.faults if item.check)


def _details(advice: Advice) -> dict[str, Any]:
    return {
        "instruction": advice.instruction,
        "gain": advice.gain and advice.gain.model_dump(),
        "hackable": [str(hack) for hack in advice.hacks],
        "curve": [[step.labels_used, step.mean] for step in advice.steps if step.mean is not None],
        "tried": [
            {"instruction": step.prompt, "score": step.mean, "samples": len(step.scores)} for step in advice.steps
        ],
    }
