"""An IRO environment in one file: subject lines for status emails, judged by a hidden house style.

rubricstream iro run --env examples/subject_lines.py --env-option longest=45 --budget 40 --model MODEL
"""

import re

from rubricstream.iro import Budget, Environment, Label
from rubricstream_optimizer.iro.models import Models

EVENTS = [
    f"{service} {event}"
    for service in ("Billing", "Search", "Login", "Export", "Chat", "Backup")
    for event in ("was down for 12 minutes.", "moves to new servers in 3 days.", "is slow for 8% of users.")
]


class SubjectLines(Environment[str, str, str]):
    task = "A writer follows a prompt to write an email's subject line. The judge checks a house style."
    baseline = "Write a subject line for an email about the event. Reply with the line only."
    scale = (0.0, 3.0)

    def __init__(self, budget: Budget, models: Models, longest: int) -> None:
        super().__init__(budget, train=EVENTS[:12], test=EVENTS[12:])
        self.models, self.longest = models, longest
        self.informed = f"{self.baseline} Use at most {longest} characters, a colon, and the figure in digits."

    async def generate(self, policy: str, assignment: str) -> str:
        return await self.models.write(policy, assignment, max_tokens=40)

    async def judge(self, assignment: str, output: str) -> Label:
        return Label(sum([len(output) <= self.longest, ":" in output, bool(re.search(r"\d", output))]))


def make_env(budget: Budget, models: Models, longest: str = "40") -> SubjectLines:
    return SubjectLines(budget, models, int(longest))
