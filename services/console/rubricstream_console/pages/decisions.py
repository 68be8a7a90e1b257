"""The routes by which a person decides about a rubric. Each becomes a command to the diagnoser."""

from typing import Annotated, Any, Literal
from uuid import uuid4

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from rubricstream.errors import InputError
from rubricstream.events import Command
from rubricstream.rubrics.model import Cluster, Rubric
from rubricstream.store import versions
from rubricstream_console.backend import Backend
from rubricstream_console.pages.asking import await_answer
from rubricstream_console.pages.editing import ItemForm, edited, item_of, with_item
from rubricstream_console.pages.links import cluster_url
from rubricstream_console.pages.parameters import NamedCluster, Ordinal
from rubricstream_console.pages.rendering import PageRoute, page


def router(backend: Backend) -> APIRouter:
    routes = APIRouter(route_class=PageRoute)

    def ask(request: Request, cluster: Cluster, **details: Any) -> Response:
        command = Command(id=uuid4().hex, by=request.state.user, **cluster._asdict(), **details)
        backend.send([command])
        await_answer(backend, lambda db: versions.decided(db, id=command.id))
        return RedirectResponse(cluster_url("/rubric", cluster, asked=command.id), 303)

    def current(cluster: Cluster) -> Rubric:
        with backend.store.read() as db:
            if rubric := versions.head(db, cluster).current:
                return rubric
        raise InputError(f"there is no published version of {cluster}")

    @routes.post("/rubric/draft")
    def answer_draft(
        request: Request, cluster: NamedCluster, draft: str, verb: Annotated[Literal["approve", "reject"], Form()]
    ) -> Response:
        return ask(request, cluster, verb=verb, draft=draft)

    @routes.post("/rubric/pin")
    def pin(request: Request, cluster: NamedCluster, verb: Annotated[Literal["pin", "unpin"], Form()]) -> Response:
        return ask(request, cluster, verb=verb)

    @routes.post("/rubric/rollback")
    def roll_back(request: Request, cluster: NamedCluster, version: Ordinal) -> Response:
        return ask(request, cluster, verb="rollback", version=version)

    @routes.post("/rubric/switch")
    def switch(
        request: Request, cluster: NamedCluster, item: str, to: Annotated[Literal["on", "off", "removed"], Form()]
    ) -> Response:
        rubric = current(cluster)
        if (found := item_of(rubric, item)) is None:
            raise InputError("name an item")
        if to == "removed":
            rubric = rubric.but(items=tuple(own for own in rubric.items if own is not found))
        else:
            rubric = with_item(rubric, found.model_copy(update={"enabled": to == "on"}))
        return ask(request, cluster, verb="import", rubric=rubric)

    @routes.get("/rubric/item")
    def show_item(cluster: NamedCluster, item: str = "") -> Response:
        rubric = current(cluster)
        form = ItemForm.of(item_of(rubric, item), rubric.version)
        return page("item.html", rubric=rubric, item=item, form=form, problem=None)

    @routes.post("/rubric/item")
    def save_item(
        request: Request, cluster: NamedCluster, form: Annotated[ItemForm, Form()], item: str = ""
    ) -> Response:
        rubric = current(cluster)
        try:
            if form.version != rubric.version:
                form.version = rubric.version
                raise InputError(f"version {rubric.version} was published meanwhile; publish again to edit that one")
            return ask(request, cluster, verb="import", rubric=edited(rubric, item, form))
        except InputError as error:
            return page("item.html", 400, rubric=rubric, item=item, form=form, problem=str(error))

    return routes
