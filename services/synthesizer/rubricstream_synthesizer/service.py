"""The synthesizer service."""

import asyncio
import logging
from collections.abc import Sequence
from itertools import groupby

from rubricstream.events import ClusterReady, Draft, Event, Repair, Topic
from rubricstream.ids import digest
from rubricstream.llm import BadReply, Gateway, ModelUnavailable, Role
from rubricstream.metrics.pipeline import DRAFTS
from rubricstream.rubrics.model import Cluster, Rubric
from rubricstream.runtime.service import Effects, Origin, Service, together
from rubricstream.samples import load_sample
from rubricstream.store import Store, versions
from rubricstream_synthesizer.drafting import Drafter
from rubricstream_synthesizer.repair import repair
from rubricstream_synthesizer.writing import write_items

log = logging.getLogger(__name__)


class Synthesizer(Service):
    name = "synthesizer"
    topics = (Topic.CLUSTERS,)

    def __init__(self, store: Store, gateway: Gateway) -> None:
        self._store, self._gateway = store, gateway

    async def handle(self, events: Sequence[Event], origin: Origin) -> Effects:
        drafts = await together(self._repaired(event.draft) for event in events if isinstance(event, Repair))
        latest = {Cluster(event.agent, event.action): event for event in events if isinstance(event, ClusterReady)}
        for snapshot, group in groupby(sorted(latest.values(), key=lambda e: e.snapshot), lambda e: e.snapshot):
            drafts += await self._drafts(snapshot, list(group))
        return Effects(events=list(drafts), after=[DRAFTS.labels(draft.author).inc for draft in drafts])

    async def _drafts(self, snapshot: str, requests: list[ClusterReady]) -> list[Draft]:
        wanted = [(ready, *found) for ready in requests if (found := self._open_work(ready))]
        sample = await asyncio.to_thread(load_sample, self._store, snapshot) if wanted else None
        if sample is None:
            return []
        drafter = Drafter(sample)

        def mine(ready: ClusterReady, draft_id: str, parent: Rubric | None) -> Draft:
            rubric = drafter.rubric(Cluster(ready.agent, ready.action), parent)
            return Draft(
                id=draft_id,
                rubric=rubric,
                folds=drafter.folds(rubric, parent),
                author="synthesizer",
                parent=parent.version if parent else 0,
                use_model=ready.use_model,
            )

        mined = [(await asyncio.to_thread(mine, *work), work[2]) for work in wanted]
        return await together(self._with_model_items(draft, parent, drafter) for draft, parent in mined)

    def _open_work(self, ready: ClusterReady) -> tuple[str, Rubric | None] | None:
        """The draft's id and parent, unless the same inputs have been through the gate already."""
        cluster = Cluster(ready.agent, ready.action)
        models = [self._gateway.model_for(role) for role in (Role.SYNTHESIZER, Role.DIAGNOSER) if ready.use_model]
        draft_id = digest(ready.snapshot, cluster, models)
        with self._store.read() as db:
            parent = versions.head(db, cluster).current
            if not versions.decided(db, id=draft_id):
                return draft_id, parent
        return (digest(draft_id, ready.id), parent) if parent and parent.provenance.pending and any(models) else None

    async def _with_model_items(self, draft: Draft, parent: Rubric | None, drafter: Drafter) -> Draft:
        """Where the model cannot write now, what it wrote for the parent stays."""
        rubric, model = draft.rubric, self._gateway.model_for(Role.SYNTHESIZER)
        items = [item for item in parent.items if item.origin == "model" and not item.check] if parent else []
        facts: dict[str, object] = {"model": parent.provenance.model if parent and items else None}
        if model and draft.use_model:
            try:
                sessions = drafter.sessions(rubric.action)
                written = await write_items(self._gateway, rubric.agent, rubric.action, sessions, rubric.items)
                items = [*written.items, *drafter.miner(rubric.action).admit(rubric.action, written.proposed_checks)]
                facts = {"model": written.model, "cost": written.cost}
            except (ModelUnavailable, BadReply) as error:
                log.warning("The model wrote nothing for %s: %s", rubric.name, error)
                # A bad reply is final: asking again at every run would pay for it again.
                pending = f"no items from the model: {error}" if isinstance(error, ModelUnavailable) else None
                facts |= {"pending": pending, "cost": error.cost}
        return draft.model_copy(update={"rubric": rubric.including(items).with_provenance(**facts)})

    async def _repaired(self, draft: Draft) -> Draft:
        """Always answers, so that the gate never waits for a repair that will not come."""
        mended = await repair(self._gateway if draft.use_model else None, draft.rubric)
        changes = {"id": digest(draft.id, "repair"), "author": "repair", "before_repair": draft.rubric}
        return draft.model_copy(update=changes | {"rubric": mended or draft.rubric})
