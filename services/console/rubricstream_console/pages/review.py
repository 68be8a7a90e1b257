"""Labelling the optimizer's queue, one session at a time."""

from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Field
from sqlalchemy import Connection, select

from rubricstream.rubrics.model import Cluster
from rubricstream.store import agreements, graded, labels, versions
from rubricstream_console.backend import Backend
from rubricstream_console.pages.agreement import curve
from rubricstream_console.pages.asking import send_label, session_label
from rubricstream_console.pages.links import url
from rubricstream_console.pages.parameters import Name, Ordinal
from rubricstream_console.pages.queueing import queue
from rubricstream_console.pages.rendering import PageRoute, page
from rubricstream_console.pages.transcript import Transcript, transcript

Key = Annotated[int, Field(ge=0, lt=2**63)]
Answer = Literal["pass", "fail", "skip"]
WrittenTrail = Annotated[str, Query(pattern=r"^(-[pfs][0-7][0-9a-f]{15})*$")]

_ANSWERS: dict[str, Answer] = {"p": "pass", "f": "fail", "s": "skip"}
_REMEMBERED = 200


class Step(NamedTuple):
    answer: Answer
    key: int


# What a reviewer has done is kept in the address. So each tab has an undo of its own, and the next session
# can be shown at once, before the clusterer has taken the last label.
def _read(trail: str) -> list[Step]:
    return [Step(_ANSWERS[step[0]], int(step[1:], 16)) for step in trail.split("-")[1:]]


def _write(steps: list[Step]) -> str:
    return "".join(f"-{step.answer[0]}{step.key:016x}" for step in steps[-_REMEMBERED:])


def _next(db: Connection, agent: str, steps: list[Step], number: int, key: int | None) -> Transcript | None:
    done = {step.key for step in steps}
    keys = [key] if key is not None else (key for key in queue(db, agent) if key not in done)
    return next((view for key in keys if (view := transcript(db, key, number)) and view.session.agent == agent), None)


def router(backend: Backend) -> APIRouter:
    routes = APIRouter(route_class=PageRoute)

    @routes.get("/review")
    def show(agent: Name = "", trail: WrittenTrail = "", key: Key | None = None, at: Ordinal = 0) -> Response:
        steps, heads = _read(trail), versions.heads.c
        with backend.store.read() as db:
            agents = sorted(db.scalars(select(heads.agent).distinct()))
            agent = agent or next(iter(agents), "")
            view = _next(db, agent, steps, at, key)
            history = agreements.history(db, agent)
            count = labels.marks(db).get(agent, (0, 0))[0]
        return page(
            "review.html",
            agent=agent,
            agents=agents,
            cluster=Cluster(agent, None),
            view=view,
            trail=trail,
            steps=steps,
            labels=count,
            agreement=history[-1] if history else None,
            curve=curve(history, history[-1].labels) if history else [],
        )

    @routes.post("/review")
    def answer(
        request: Request,
        agent: Name,
        label: Annotated[Answer | Literal["undo"], Form()],
        note: Annotated[str, Form()] = "",
        trail: WrittenTrail = "",
        key: Key | None = None,
    ) -> Response:
        def send(step: Step, *, withdraw: bool) -> None:
            with backend.store.read() as db:
                found = next(graded.progress(db, [step.key]), None)
            if found and step.answer != "skip":
                given = session_label(backend, found.agent, found.session_id, step.answer, note)
                send_label(backend, given, request.state.user, withdraw=withdraw)

        steps, again = _read(trail), None
        if label == "undo" and steps:
            send(steps[-1], withdraw=True)
            again = steps.pop().key
        elif label != "undo" and key is not None:
            steps.append(Step(label, key))
            send(steps[-1], withdraw=False)
        return RedirectResponse(url("/review", agent=agent, key=again, trail=_write(steps)), 303)

    return routes
