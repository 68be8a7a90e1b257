"""The overview and the rubrics as one page that needs no server."""

import time
from base64 import b64encode
from collections.abc import Collection
from hashlib import sha256
from pathlib import Path

from rubricstream.settings import Settings
from rubricstream.store import Store
from rubricstream_console.pages.overview import Choice, overview
from rubricstream_console.pages.rendering import STATIC, environment
from rubricstream_console.pages.rubric import rubric_view


def write_report(store: Store, settings: Settings, path: Path, agents: Collection[str]) -> None:
    now, choice = time.time(), Choice(more="everything")
    style = (STATIC / "console.css").read_text(encoding="utf-8")
    with store.read() as db:
        view = overview(db, settings, now, agents, choice)
        lines = [*(agent.sessions for agent in view.agents.items), *view.clusters.items]
        page = (
            environment(served=False)
            .get_template("report.html")
            .stream(
                view=view,
                choice=choice,
                rubrics=(rubric_view(db, line.cluster, now) for line in lines),
                settings=settings,
                now=now,
                style=style,
                style_hash=b64encode(sha256(style.encode()).digest()).decode(),
            )
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        page.dump(str(path), encoding="utf-8")
