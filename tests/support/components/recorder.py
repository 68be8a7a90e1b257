"""A service that only writes down what it is given, to show what a runtime does."""

from sqlalchemy import Column, MetaData, Table, Text, select

from rubricstream.events import Job, Topic
from rubricstream.runtime.service import Effects, Service
from rubricstream.store.sql import Serial

notes = Table(
    "test_notes", MetaData(), Column("number", Serial, primary_key=True), Column("by", Text), Column("text", Text)
)


def jobs(*ids, agent="support"):
    return [Job(id=str(each), kind="loosen", agent=agent, action=None, version=1) for each in ids]


class Recorder(Service):
    """Nothing here drops a repeat, so a message that took effect twice is noted twice."""

    name = "recorder"
    topics = (Topic.JOBS,)

    def __init__(self, store):
        self._store = store
        with store.write() as db:
            notes.create(db, checkfirst=True)

    def note(self, text):
        return lambda db: db.execute(notes.insert().values(by=self.name, text=text))

    def noted(self):
        with self._store.read() as db:
            return list(db.scalars(select(notes.c.text).filter_by(by=self.name).order_by(notes.c.number)))

    async def handle(self, events, origin):
        return Effects(writes=[self.note(event.id) for event in events])
