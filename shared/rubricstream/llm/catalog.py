"""What is known of a model before it is called: its provider, limits and price."""

from dataclasses import dataclass
from typing import Any

from rubricstream.errors import SetupError
from rubricstream.llm.library import litellm
from rubricstream.settings.models import ANY_MODEL, ModelSettings, Price

_UNKNOWN_CONTEXT = 8192
_REASONING_TOKENS = 2000
_CACHE_WRITE_MARKUP = 0.25


@dataclass(frozen=True)
class Model:
    name: str
    provider: str
    context_tokens: int
    most_reply_tokens: int
    reasoning_tokens: int
    takes_schema: bool
    declared: Price | None
    listed: bool
    """Whether LiteLLM's price applies. Beside a declared one, the higher counts."""

    def reply_limit(self, max_tokens: int) -> int:
        """Providers count thinking against the limit on a reply."""
        return min(max_tokens + self.reasoning_tokens, self.most_reply_tokens)

    def cost(self, usage: Any) -> float:
        """US dollars for a LiteLLM Usage."""
        declared = listed = 0.0
        if self.declared:
            written = getattr(usage, "cache_creation_input_tokens", None) or 0
            read = usage.prompt_tokens + written * _CACHE_WRITE_MARKUP
            declared = (read * self.declared.input + usage.completion_tokens * self.declared.output) / 1e6
        if self.listed:
            # OpenRouter says what it charged, which depends on the host that it chose.
            charged = getattr(usage, "cost", None)
            listed = charged if isinstance(charged, float) and 0 < charged < 1e6 else _listed_cost(self.name, usage)
        return max(declared, listed)

    def most_cost(self, prompt_tokens: int, reply_tokens: int) -> float:
        """Some providers cache prompts unasked and charge more for it, and some charge more for thinking."""
        return max(
            self.cost(litellm().Usage(prompt_tokens, reply_tokens, reasoning_tokens=thought, **cached))
            for thought in (None, reply_tokens)
            for cached in ({}, {"cache_creation_input_tokens": prompt_tokens})
        )


def look_up(name: str, settings: ModelSettings) -> Model:
    library = litellm()
    try:
        bare_name, provider, *_ = library.get_llm_provider(name)
    except library.BadRequestError:
        raise SetupError(
            f"No provider is known for the model {name!r}. Write it as PROVIDER/NAME, such as openai/{name} "
            "for an OpenAI-compatible server at --api-base."
        ) from None
    prices = settings.prices
    # A price that names no model never lowers a known one: a leftover 0,0 must not switch the cap off.
    listed = name not in prices and _is_listed(name)
    declared = prices.get(name) or prices.get(ANY_MODEL)
    if not listed and not declared:
        raise SetupError(
            f"No price is known for the model {name!r}, so its spending cannot be capped. Check the name, or declare "
            f"dollars per million input and output tokens: --price {name}=IN,OUT (--price 0,0 for a local model)."
        )
    facts = library.model_cost.get(name) or library.model_cost.get(bare_name) or {}
    context = settings.context_tokens or facts.get("max_input_tokens") or _UNKNOWN_CONTEXT
    usual_reasoning = _REASONING_TOKENS if facts.get("supports_reasoning") else 0
    return Model(
        name=name,
        provider=provider,
        context_tokens=context,
        most_reply_tokens=facts.get("max_output_tokens") or context,
        reasoning_tokens=usual_reasoning if settings.reasoning_tokens is None else settings.reasoning_tokens,
        takes_schema=not facts or bool(facts.get("supports_response_schema")),
        declared=declared,
        listed=listed,
    )


def _is_listed(name: str) -> bool:
    """LiteLLM prices unknown models of a known family at zero, so zero counts as unknown."""
    try:
        return _listed_cost(name, litellm().Usage(1000, 1000)) > 0
    except Exception:  # It raises a bare Exception for some unknown models.
        return False


def _listed_cost(name: str, usage: Any) -> float:
    parts = litellm().cost_per_token(
        name, prompt_tokens=usage.prompt_tokens, completion_tokens=usage.completion_tokens, usage_object=usage
    )
    return float(sum(parts))
