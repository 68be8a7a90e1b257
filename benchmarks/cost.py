"""What a rubric costs, from the prompts that `rubricstream run` really sends and LiteLLM's price for a model.

No model is called. A loopback server counts each prompt and its schema with the model's tokenizer, and reports every
reply as long as its limit allows, so the figures are upper bounds for replies that are valid and hold no thinking.

Usage: python -m benchmarks.cost [LOG...]
"""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from rubricstream.llm.library import litellm
from tests.support.provider import Provider, Say, Seen, least

MODEL = "openrouter/deepseek/deepseek-v4-flash"
TARGET = 0.0005
LOGS = [Path(f"../shared/data/sessions/{name}.jsonl") for name in ("airline", "retail", "office")]

# Two items of the greatest length asked for, so that the diagnoser's prompts are as long as with a real writer.
WRITTEN = {
    "request": {
        "requirement": "The record that the call reads or changes is the same record that the user described earlier.",
        "violation": "acting on a record that nobody described",
    },
    "facts": {
        "requirement": "No earlier response in the session shows a state that rules out what the agent does here.",
        "violation": "going against what an earlier response showed",
    },
    "checks": [],
}


def dollars(prompt_tokens: int, reply_tokens: int) -> float:
    return float(sum(litellm().cost_per_token(MODEL, prompt_tokens=prompt_tokens, completion_tokens=reply_tokens)))


def measure(log: Path) -> None:
    calls: dict[str, list[tuple[int, int]]] = defaultdict(list)

    def answer(seen: Seen) -> Say:
        is_writing = "checks" in seen.schema["properties"]
        tokens = litellm().token_counter(MODEL, messages=seen.body["messages"])
        tokens += litellm().token_counter(MODEL, text=json.dumps(seen.schema))
        calls["synthesis" if is_writing else "diagnosis"].append((tokens, seen.max_tokens))
        return Say(WRITTEN if is_writing else least(seen.schema), tokens, seen.max_tokens)

    with Provider() as provider, TemporaryDirectory() as folder:
        provider.default = answer
        options = ["--model", MODEL, "--api-base", provider.url, "--max-clusters", "1000"]
        command = [sys.executable, "-m", "rubricstream_cli", "run", str(log.resolve()), *options]
        Path(folder, ".env").write_text("RUBRICSTREAM_REASONING_TOKENS=0\n")
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        for path in Path(folder).glob("rubrics/*.json"):
            rubric = json.loads(path.read_bytes())
            if problem := rubric["provenance"]["pending"] or rubric["diagnosis"].get("error"):
                raise SystemExit(f"The scripted replies no longer fit the prompts: {problem}")

    rubrics = len(calls["synthesis"])
    costs = {step: [dollars(*call) for call in made] for step, made in calls.items()}
    print(f"{log.name}: {rubrics} rubrics")
    for step, made in calls.items():
        print(
            f"  {step}: {len(made)} calls of {mean(prompt for prompt, _ in made):.0f} + {made[0][1]} tokens; "
            f"${sum(costs[step]) / rubrics:.6f} a rubric; dearest call ${max(costs[step]):.6f}"
        )
    print(f"  both: ${sum(map(sum, costs.values())) / rubrics:.6f} a rubric")
    spare = (TARGET - max(costs["synthesis"])) / dollars(0, 1)
    print(f"  tokens of thinking that fit in ${TARGET} beside the dearest synthesis: {spare:.0f}")


if __name__ == "__main__":
    litellm()
    for path in [Path(argument) for argument in sys.argv[1:]] or LOGS:
        measure(path)
