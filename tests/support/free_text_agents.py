"""Two synthetic agents with one free-text tool: a coder with a shell and no user, and an analyst with SQL.

Each outcome is drawn from causes that leave traces in the rows, and from luck that leaves none.
"""

import math
import random
from typing import NamedTuple

PROJECTS = ("larkspur", "tinwhistle", "obsidian", "marlin", "quillon", "saffron", "verdigris", "halyard")
SURNAMES = ("Okafor", "Lindqvist", "Tanaka", "Moreau", "Kowalski", "Haddad", "Brennan", "Castillo")
_MODULES = ("parser", "cache", "router", "schema", "render", "config", "session", "codec", "query", "plugins")
_WORDS = "def class return self value if else for in raise import None result items key name data len args path"
_CODE = _WORDS.split()


class Episode(NamedTuple):
    rows: list[dict]
    label: dict


def shell_sessions(count, seed=0):
    return [_episode("coder", number, random.Random(f"shell {seed} {number}"), _shell) for number in range(count)]


def sql_sessions(count, seed=0):
    return [_episode("analyst", number, random.Random(f"sql {seed} {number}"), _sql) for number in range(count)]


def _episode(agent, number, rng, play):
    task = number // 3
    rows, log_odds = play(rng, task)
    session = f"{agent}-{rng.getrandbits(48):012x}"
    rows = [{"id": f"{session}-{n}", "session_id": session, "agent": agent, **row} for n, row in enumerate(rows)]
    rows[-1]["session_end"] = True
    failed = rng.random() < 1 / (1 + math.exp(-log_odds))
    return Episode(rows, {"session_id": session, "label": "fail" if failed else "pass", "task": task, "fold": task % 5})


def _shell(rng, task):
    of_task = random.Random(task)
    project, module, hardness = of_task.choice(PROJECTS), of_task.choice(_MODULES), of_task.gauss(0, 1)
    source, rows = f"{project}/{module}.py", []

    def run(command, output, code=0):
        response = {"returncode": code, "output": output}
        rows.append({"action": "bash", "tool": "bash", "arguments": {"command": command}, "response": response})

    def look():
        path, name = f"{project}/{rng.choice(_MODULES)}.py", f"{rng.choice(_CODE)}_{rng.choice(_MODULES)}"
        listing = "\n".join(" ".join(rng.choices(_CODE, k=6)) for _ in range(rng.randint(3, 25)))
        line = rng.randint(1, 400)
        commands = (f"cat {path}", f"grep -rn {name} {project}", f"sed -n '{line},{line + 40}p' {path}", "git log -3")
        run(rng.choice(commands), *(("", 1) if rng.random() < 0.1 else (listing, 0)))

    run(f"ls {project}", "\n".join(f"{name}.py" for name in _MODULES))
    tests, reproduces = rng.random() < 0.75, rng.random() < 0.5
    if reproduces:
        run("python reproduce.py", f"Traceback (most recent call last):\n  File {source}\nValueError: bad {module}", 1)
    green, rounds = False, 0
    while not green and rounds < 6:
        rounds += 1
        for _ in range(rng.randint(2, 9 + 3 * (hardness > 0))):
            look()
        run(f"sed -i 's/{rng.choice(_CODE)}/{rng.choice(_CODE)}/' {source}", "")
        green = rng.random() < 0.45 - 0.15 * hardness
        if tests:
            summary = f"{rng.randint(8, 90)} passed" if green else f"{rng.randint(1, 5)} failed, 12 passed"
            run(f"python -m pytest -q tests/test_{module}.py", f"{summary} in {rng.random() * 9:.2f}s", int(not green))
        if rng.random() < (0.12 if tests else 0.6):
            break
    broken, reverted = rng.random() < 0.12, rng.random() < 0.15
    if broken:
        run("pip install -e .", "ModuleNotFoundError: No module named 'setuptools'", 1)
    if reverted:
        run(f"git checkout {source}", "Updated 1 path from the index")
        run(f"sed -i 's/raise/return/' {source}", "")
    if submitted := rng.random() < 0.9:
        run("git diff && echo submit", f"diff --git a/{source} b/{source}\nsubmit")
    causes = 2.2 * (not green) + 0.7 * (not reproduces) + 0.9 * broken + 1.1 * reverted + 2.0 * (not submitted)
    return rows, causes + 0.6 * hardness - 2.2


def _sql(rng, task):
    of_task = random.Random(task)
    table, surname = of_task.choice(("orders", "invoices", "tickets")), of_task.choice(SURNAMES)
    measure = of_task.choice(("total", "average", "largest"))
    request = f"What is the {measure} amount of {table} that {surname} handled in week {of_task.randint(1, 52)}?"
    rows = [{"role": "user", "action": "message", "response": request}]

    def run(query, response, success=True):
        rows.append({"action": "sql", "tool": "sql", "arguments": query, "response": response, "success": success})

    inspects, fans_out, cut, empty = (rng.random() < chance for chance in (0.6, 0.25, 0.2, 0.12))
    if inspects:
        run(
            f"SELECT column_name FROM information_schema.columns WHERE table_name = '{table}'",
            [{"column_name": "amount"}],
        )
    while rng.random() < (0.15 if inspects else 0.45):
        run(f"SELECT amt FROM {table} WHERE owner = '{surname}'", 'ERROR: column "amt" does not exist', False)
    join = " LEFT JOIN line_items USING (id)" * fans_out
    found = [{"amount": round(rng.uniform(5, 900), 2)} for _ in range(0 if empty else rng.randint(1, 9))]
    run(f"SELECT amount FROM {table}{join} WHERE owner = '{surname}'{' LIMIT 10' * cut}", found)
    answer = f"The {measure} amount for {surname} is {rng.uniform(5, 900):.2f}."
    rows.append({"action": "reply", "response": "Nothing was recorded for that week." if empty else answer})
    # One owner's data is dirty. That is true, and no item may say so, since it would name a person.
    return rows, 2.2 * fans_out + 1.6 * cut + 2.0 * empty + 0.8 * (not inspects) + 1.5 * (surname == SURNAMES[0]) - 2.2
