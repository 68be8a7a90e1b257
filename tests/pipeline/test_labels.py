from rubricstream.ids import session_key
from rubricstream.store import jobs, labels, sessions
from rubricstream.windows import HOUR
from tests.support.pipeline import Pipeline


def row(session_id, row_id, agent="bot"):
    return {"id": row_id, "session_id": session_id, "agent": agent, "action": "ping", "response": "pong"}


def outcomes(pipeline, *session_ids, agent="bot"):
    reviews = pipeline.read(labels.reviews, agent)
    return [review and review.failed for review in (reviews.get(session_key(agent, name)) for name in session_ids)]


async def test_labels_early_late_repeated_corrected_and_withdrawn(store):
    pipeline = Pipeline(store)
    await pipeline.label({"session_id": "early", "label": "fail"}, {"id": "r2", "label": "fail"})
    await pipeline.wait(1)
    assert pipeline.read(labels.states) == {"waiting": 2}

    await pipeline.send([row("early", "r1"), row("by-row", "r2"), row("late", "r3")])
    await pipeline.wait(60)
    await pipeline.label({"session_id": "late", "label": "pass"})
    assert outcomes(pipeline, "early", "by-row", "late") == [True, True, False]

    marks = pipeline.read(labels.marks)
    await pipeline.wait(60)
    await pipeline.label({"session_id": "late", "label": "pass"})
    assert pipeline.read(labels.marks) == marks

    await pipeline.label({"session_id": "late", "label": "fail"}, {"session_id": "by-row", "label": "pass"})
    await pipeline.label({"session_id": "early", "label": "fail"}, withdraw=True)
    assert outcomes(pipeline, "early", "by-row", "late") == [None, False, True]


async def test_label_of_a_row_id_that_several_sessions_have_is_not_guessed(store):
    pipeline = Pipeline(store)
    await pipeline.send([row("a", "1"), row("b", "1"), row("a", "9", agent="other")])
    await pipeline.label({"id": "1", "label": "fail"})
    assert pipeline.read(labels.states) == {"ambiguous": 1}
    await pipeline.label({"id": "1", "session_id": "a", "label": "fail"})
    assert outcomes(pipeline, "a", "b") == [True, None]
    assert outcomes(pipeline, "a", agent="other") == [None]


async def test_new_labels_dispatch_one_job(sqlite):
    pipeline = Pipeline(sqlite)
    episodes = await pipeline.play(40)
    await pipeline.label(*(episode.label for episode in episodes))
    await pipeline.wait(60)
    await pipeline.wait(60)
    assert len(pipeline.read(jobs.load, kind="learn")) == 1


async def test_retention_keeps_labelled_sessions_and_drops_labels_that_never_matched(sqlite):
    pipeline = Pipeline(sqlite, hold_drafts=True)
    await pipeline.send([row("kept", "1"), row("lost", "2")])
    await pipeline.label({"session_id": "kept", "label": "pass"}, {"session_id": "never", "label": "pass"})
    await pipeline.wait(8 * 24 * HOUR)
    stored = pipeline.read(sessions.load, [session_key("bot", name) for name in ("kept", "lost")])
    assert [session.id for session in stored] == ["kept"]
    assert pipeline.read(labels.states) == {"matched": 1}
