"""The steps of `rubricstream run`: store a log, draft its rubrics, grade it."""

import asyncio
import logging
import time
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from rubricstream.errors import TryLater
from rubricstream.grading import RubricSet
from rubricstream.labels import Label
from rubricstream.llm import Gateway
from rubricstream.reviewing import asking_order
from rubricstream.rows import Row
from rubricstream.rubrics.model import Cluster, Rubric
from rubricstream.runtime.commit import Driver
from rubricstream.runtime.embedded import Embedded
from rubricstream.runtime.service import Effects
from rubricstream.samples import load_sample, sample_of
from rubricstream.settings import Settings
from rubricstream.store import Store, jobs, labels, outbox, versions
from rubricstream.store.jobs import JobRecord
from rubricstream.store.labels import Match
from rubricstream.store.snapshots import Snapshot
from rubricstream.verdicts import Verdict
from rubricstream_cli.terminal import busy
from rubricstream_cli.wiring import DRAFTING, DRAFTING_ROLES, build_service
from rubricstream_clusterer import retention
from rubricstream_clusterer.matching import match
from rubricstream_clusterer.scheduling import learning_job, review_file
from rubricstream_clusterer.selection import Selection
from rubricstream_clusterer.service import Clusterer
from rubricstream_diagnoser import rift
from rubricstream_diagnoser.export import export
from rubricstream_diagnoser.gate import ANSWERS_PER_SNAPSHOT
from rubricstream_grader.regrading import regrade
from rubricstream_grader.service import prune_verdicts
from rubricstream_ingest.packing import pack
from rubricstream_optimizer.iro import coach
from rubricstream_optimizer.learning.job import inputs_of, unless_just_done
from rubricstream_synthesizer import repair, writing
from rubricstream_synthesizer.drafting import Drafter

log = logging.getLogger(__name__)


class LabelMatches(NamedTuple):
    labels: dict[str, Label]
    matches: dict[str, list[Match]]

    @property
    def unmatched(self) -> list[Label]:
        return [label for id_, label in self.labels.items() if id_ not in self.matches]

    @property
    def ambiguous(self) -> list[Label]:
        return [self.labels[id_] for id_, matches in self.matches.items() if not matches]


class Batch:
    def __init__(self, settings: Settings, store: Store, *, instruct: bool = False) -> None:
        self._settings, self._store = settings, store
        self.gateway = Gateway(settings, store, per="run", roles={*DRAFTING_ROLES, *(coach.ROLES if instruct else ())})
        self._clusterer = Clusterer(settings, store)
        self._driver = Driver(self._clusterer, store)
        self._keys: dict[str, array[int]] = defaultdict(lambda: array("q"))
        self._requests: list[tuple[Snapshot, Effects]] = []
        self._runner = asyncio.Runner()
        """One event loop for all steps, since the gateway belongs to one."""
        self.rows = 0

    def close(self) -> None:
        self._runner.close()

    @property
    def sessions(self) -> int:
        return sum(map(len, self._keys.values()))

    def store_rows(self, rows: Iterable[Row]) -> None:
        for batch in pack(rows, 1, time.time()):
            self._driver.commit(self._clusterer.keep(batch.chunks))
            for chunk in batch.chunks:
                self._keys[chunk.agent].append(chunk.key)
                self.rows += len(chunk.header.ids)
        self._clusterer.forget()
        self._keys = {agent: array("q", dict.fromkeys(keys)) for agent, keys in self._keys.items()}

    def plan(self) -> Selection:
        """Choose the clusters, and take their snapshots."""
        with self._store.read() as db:
            selection, self._requests = review_file(db, self._keys, self._settings, time.time())
        return selection

    def most_cost(self, selection: Selection) -> float:
        """If every reply is as long as it may be and is asked for twice, and every draft is repaired and improved."""
        total = 0.0
        for snapshot, _ in self._requests:
            clusters = [cluster for cluster in selection.with_model if cluster.agent == snapshot.agent]
            if not clusters:
                continue
            with self._store.read() as db:
                drafter = Drafter(sample_of(db, snapshot))
            for cluster in clusters:
                draft = drafter.rubric(cluster, None)
                total += writing.most_cost(self.gateway, *cluster, drafter.sessions(cluster.action))
                total += repair.most_cost(self.gateway, draft)
                total += rift.most_cost(self.gateway, draft) * (2 + ANSWERS_PER_SNAPSHOT)
        return min(total, self._settings.max_spend)

    def draft(self) -> None:
        """An agent at a time, so that its sample is read once for the synthesizer, the gate and the optimizer."""
        for number, (snapshot, effects) in enumerate(self._requests, 1):
            self._driver.commit(effects)
            self._drain(
                DRAFTING, f"Writing and proving the rubrics of {snapshot.agent} ({number}/{len(self._requests)})"
            )

    def _drain(self, names: Iterable[str], doing: str) -> None:
        """Run these services until nothing is left to do."""
        services = [build_service(name, self._settings, self._store, self.gateway) for name in names]
        with busy(doing):
            self._runner.run(Embedded(self._store, services, live=False).drain())

    def match_labels(self, given: Iterable[Label]) -> LabelMatches:
        by_id = {labels.id_of(label): label for label in given}
        with self._store.read() as db:
            return LabelMatches(by_id, match(db, by_id, self._keys))

    def learn(self, found: LabelMatches, budget: int | None) -> int:
        """Store the labels, or with a budget only those of the sessions that the optimizer asks about, and learn.

        Returns how many sessions' labels were revealed.
        """
        labelled = {m for matches in found.matches.values() for m in matches}
        keys = set(asking_order(m.key for m in labelled)[:budget])
        asked = {m for m in labelled if m.key in keys}
        matches = {id_: each for id_, each in found.matches.items() if budget is None or asked.intersection(each)}
        with self._store.write() as db:
            revealed = (label for id_, label in found.labels.items() if budget is None or id_ in matches)
            labels.save(db, revealed, "file", time.time())
            labels.settle(db, matches)
            labels.settle(db, match(db, labels.waiting(db), self._keys))
            marks = labels.marks(db)
            for snapshot, _ in self._requests:
                rubric = versions.head(db, Cluster(snapshot.agent, None)).current
                if rubric and snapshot.agent in marks:
                    job = learning_job(rubric, snapshot.id, (marks[snapshot.agent], inputs_of(self._settings)))
                    outbox.send(db, unless_just_done(db, job))
        self._drain(DRAFTING, "Learning from labels")
        return len(asked)

    def seek_instructions(self) -> list[JobRecord]:
        """The instruction jobs of the log's agents, the latest first."""
        try:
            self._drain(["coach"], "Seeking instructions")
        except TryLater as error:
            log.warning("An instruction job is unfinished, and goes on in the next run: %s", error)
        with self._store.read() as db:
            return [job for agent in self._keys for job in jobs.load(db, kind="instruct", agent=agent)]

    def publish(self) -> dict[Cluster, Rubric]:
        """Write and return the current rubrics of the log's agents."""
        load_sample.cache_clear()
        with self._store.read() as db:
            rubrics = [rubric for agent in self._keys for rubric in versions.current(db, agent=agent)]
        export(self._store, rubrics, self._settings.out)
        return {rubric.cluster: rubric for rubric in rubrics}

    def grade(self, rubrics: Iterable[Rubric]) -> Iterator[list[Verdict]]:
        # Before grading, so that old verdicts of this very log are made again.
        with self._store.write() as db:
            prune_verdicts(db, self._settings.retained_since(time.time()))
        return regrade(self._store, chain(*self._keys.values()), RubricSet(rubrics), time.time())

    def prune(self) -> None:
        with self._store.write() as db:
            retention.prune(db, self._settings, time.time(), spare=chain(*self._keys.values()))
