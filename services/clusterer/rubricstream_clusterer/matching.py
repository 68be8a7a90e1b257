"""Finds the stored sessions that labels name."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from sqlalchemy import Connection

from rubricstream.ids import session_key
from rubricstream.labels import Label
from rubricstream.store import sessions
from rubricstream.store.labels import Match


def match(
    db: Connection, given: Mapping[str, Label], agents: Collection[str], since: float = 0
) -> dict[str, list[Match]]:
    """The matches of each label that has any, by its id; an empty list for one that is ambiguous.

    Rows that are named by an id alone are looked for among those stored after `since`.
    """
    candidates: dict[int, list[tuple[str, str]]] = defaultdict(list)
    by_row: dict[str, list[str]] = defaultdict(list)
    for label_id, label in given.items():
        if label.session_id:
            for agent in [label.agent] if label.agent else agents:
                candidates[session_key(agent, label.session_id)].append((label_id, agent))
        elif label.id:
            by_row[label.id].append(label_id)
    for agent, key, row_id in sessions.find_rows(db, by_row.keys(), since) if by_row else ():
        candidates[key] += [(label_id, agent) for label_id in by_row[row_id] if given[label_id].agent in {None, agent}]

    found: dict[str, list[Match]] = defaultdict(list)
    for outline in sessions.outlines(db, candidates):
        row_ids = {None, *(row_id for header in outline.headers for row_id in header.ids)}
        for label_id, agent in candidates[outline.key]:
            if given[label_id].id in row_ids:
                found[label_id].append(Match(agent, outline.key))
    return {id_: matches if given[id_].session_id or len(matches) == 1 else [] for id_, matches in found.items()}
