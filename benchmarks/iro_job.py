"""One instruction job, for one cluster of the store that `rubricstream run` left in the working folder.

Models and the job's size come from RUBRICSTREAM_ variables. Prints the job's record; nothing is published.
"""

import argparse
import asyncio
from contextlib import closing

from rubricstream.iro import Budget
from rubricstream.llm import Gateway
from rubricstream.rubrics.model import Cluster
from rubricstream.samples import load_sample
from rubricstream.settings import load_settings
from rubricstream.store import Store, versions
from rubricstream_optimizer.iro.coach import ROLES
from rubricstream_optimizer.iro.instructions import seek_instruction
from rubricstream_optimizer.iro.models import Models


async def seek(cluster: Cluster) -> None:
    settings = load_settings()
    with closing(Store.open(settings)) as store:
        with store.read() as db:
            rubric = versions.head(db, cluster).current
        sample = rubric and load_sample(store, rubric.provenance.snapshot)
        if not (rubric and sample):
            raise SystemExit(f"The store has no rubric for {cluster}.")
        models = Models(Gateway(settings, store, per="run", roles=ROLES))
        sessions, budget = sample.sessions(cluster.action), Budget(settings.instruction_budget)
        advice = await seek_instruction(models, rubric, sessions, budget, settings)
    print(advice.summary, advice.model_dump_json(indent=1), f"Spent ${models.spend:.4f}.", sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent")
    parser.add_argument("action")
    asyncio.run(seek(Cluster(**vars(parser.parse_args()))))
