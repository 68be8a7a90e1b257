"""A run's way to the gateway, and its stand-in for dry runs."""

import random
import re
from typing import Any, TypeVar

from pydantic import BaseModel

from rubricstream.iro import NoOutput
from rubricstream.llm import BadReply, Gateway, ModelUnavailable, Request, Role

Schema = TypeVar("Schema", bound=BaseModel)


class Models:
    """Adds up what one run spends. A bad reply is an outcome; an outage is raised, as TryLater."""

    def __init__(self, gateway: Gateway, job: str | None = None) -> None:
        """With a `job`, what is spent also goes to its total in the ledger."""
        self._gateway, self._job = gateway, job
        self.spend = 0.0

    async def write(self, prompt: str, assignment: str, max_tokens: int) -> str:
        """The generator's text under a system prompt. Equal requests share one text. Raises NoOutput."""
        text = await self.say(Request(Role.GENERATOR, prompt, assignment, max_tokens, may_be_cut=True))
        if text is None:
            raise NoOutput("The generator wrote nothing.")
        return text.strip()

    async def say(self, request: Request) -> str | None:
        text: str | None = await self._reply(request, None)
        return text

    async def ask(self, request: Request, schema: type[Schema]) -> Schema | None:
        value: Schema | None = await self._reply(request, schema)
        return value

    async def _reply(self, request: Request, schema: type[BaseModel] | None) -> Any:
        try:
            reply = await (self._gateway.ask(request, schema) if schema else self._gateway.say(request))
        except BadReply as error:
            self._paid(request, error.cost)
            return None
        except ModelUnavailable as error:
            self._paid(request, error.cost)
            raise
        self._paid(request, reply.cost)
        return reply.value

    def _paid(self, request: Request, cost: float) -> None:
        self.spend += cost
        if cost and self._job:
            self._gateway.attribute(self._job, request.role, cost)


class DryModels(Models):
    """Calls no model. Replies are the request's own words in random order, so scores mean nothing."""

    async def _reply(self, request: Request, schema: type[BaseModel] | None) -> Any:
        chance = random.Random(repr(request))
        words = re.findall(r"[A-Za-z]+", f"{request.system} {request.user} dry run")
        if schema is None:
            return _make_up({"type": "string"}, {}, words, chance)
        shape = schema.model_json_schema()
        return schema.model_validate(_make_up(shape, shape.get("$defs", {}), words, chance))


def _make_up(shape: dict[str, Any], named: dict[str, Any], words: list[str], chance: random.Random) -> Any:
    match shape:
        case {"$ref": reference}:
            return _make_up(named[reference.rpartition("/")[2]], named, words, chance)
        case {"enum": values}:
            return chance.choice(values)
        case {"properties": fields}:
            return {name: _make_up(field, named, words, chance) for name, field in fields.items()}
        case {"items": entry}:
            return [_make_up(entry, named, words, chance) for _ in range(shape.get("maxItems", 3))]
        case {"type": "integer" | "number"}:
            return chance.randint(int(shape.get("minimum", 1)), int(shape.get("maximum", 10)))
        case {"type": "boolean"}:
            return chance.random() < 0.5
        case _:
            return " ".join(chance.choices(words, k=6))
