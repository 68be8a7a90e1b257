"""The optimizer service."""

import asyncio
import time
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from rubricstream.events import Draft, Event, Job, Topic
from rubricstream.ids import digest
from rubricstream.metrics.pipeline import DRAFTS, JOBS
from rubricstream.rubrics.diff import changes
from rubricstream.rubrics.model import Cluster, Rubric
from rubricstream.runtime.service import Clock, Effects, Every, Origin, Service
from rubricstream.samples import load_sample
from rubricstream.sessions import Split
from rubricstream.settings import Settings
from rubricstream.store import Store, jobs, versions
from rubricstream.store.jobs import JobRecord
from rubricstream_optimizer.loosening import loosen


class _Result(NamedTuple):
    summary: str
    spent: int = 0
    better: Rubric | None = None


class Optimizer(Service):
    name = "optimizer"
    topics = (Topic.JOBS,)

    def __init__(self, settings: Settings, store: Store, clock: Clock = time.time) -> None:
        self._settings, self._store, self._clock = settings, store, clock
        self._pruning = Every(3600)

    async def handle(self, events: Sequence[Event], origin: Origin) -> Effects:
        effects = Effects()
        for job in {event.id: event for event in events if isinstance(event, Job)}.values():
            cluster = Cluster(job.agent, job.action)
            with self._store.read() as db:
                if jobs.load(db, id=job.id):
                    continue
                head = versions.head(db, cluster)
            if head.current is None or head.version != job.version or head.pinned:
                result = _Result("the version is pinned, or no longer current")
            else:
                result = await asyncio.to_thread(self._loosen, head.current)
            outcome = "drafted" if result.better else "nothing"
            budget, now = self._settings.job_budget, self._clock()
            record = JobRecord(
                job.id, cluster, job.kind, job.version, now, outcome, result.summary, budget, result.spent, {}
            )
            effects.writes.append(partial(jobs.save, job=record))
            effects.after.append(JOBS.labels(job.kind, outcome).inc)
            if result.better:
                effects.events.append(_draft(job, result.better))
                effects.after.append(DRAFTS.labels("optimizer").inc)
        return effects

    async def tick(self, partitions: Collection[int]) -> Effects:
        now = self._clock()
        due = self._pruning.is_due(now)
        return Effects(writes=[partial(jobs.prune, before=self._settings.retained_since(now))] if due else [])

    def _loosen(self, rubric: Rubric) -> _Result:
        sample = load_sample(self._store, rubric.provenance.snapshot)
        if sample is None or not sample.can_hold_out(rubric.action):
            return _Result("too few sessions to tune on")
        tune = sample.sessions(rubric.action, Split.TUNE)[: self._settings.job_budget]
        better = loosen(rubric, tune)
        if better is None:
            return _Result("no provisional check fails good rows", len(tune))
        summary = "; ".join(map(str, changes(rubric, better)))
        return _Result(summary, len(tune), better)


def _draft(job: Job, rubric: Rubric) -> Draft:
    """It gets the model's diagnosis if its parent had that."""
    use_model = bool(rubric.diagnosis and rubric.diagnosis.model)
    fresh = rubric.but(version=0, backtest=None, diagnosis=None).with_provenance(cost=0.0)
    return Draft(id=digest(job.id), rubric=fresh, author="optimizer", parent=job.version, use_model=use_model)
