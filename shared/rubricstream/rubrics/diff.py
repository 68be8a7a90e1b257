"""What changed between two versions of a rubric, in words."""

from typing import Literal, NamedTuple

from rubricstream.rubrics.model import Item, Rubric


class Change(NamedTuple):
    kind: Literal["added", "removed", "changed"]
    item: str
    """Empty for a change to the rubric as a whole."""
    text: str

    def __str__(self) -> str:
        sign = {"added": "+", "removed": "-", "changed": "~"}[self.kind]
        return f"{sign} {self.item}: {self.text}" if self.item else f"{sign} {self.text}"


def changes(old: Rubric | None, new: Rubric) -> list[Change]:
    """Differences that bear on grading. Fresh evidence for the same items is none."""
    before = {item.id: item for item in old.items} if old else {}
    after = {item.id: item for item in new.items}
    found = [Change("removed", item.id, item.text) for item in before.values() if item.id not in after]
    for item in new.items:
        if item.id not in before:
            found.append(Change("added", item.id, item.text))
        elif details := item_changes(before[item.id], item):
            found.append(Change("changed", item.id, "; ".join(details)))
    if old:
        found += [
            Change("changed", "", f"{name} {getattr(old, name):g} → {getattr(new, name):g}")
            for name in ("bias", "fail_at")
            if getattr(old, name) != getattr(new, name)
        ]
        found += [
            Change("changed", "", f"the role of {action}: {old.roles[action]} → {role}")
            for action, role in new.roles.items()
            if old.roles.get(action, role) != role
        ]
        if old.provisional != new.provisional:
            found.append(Change("changed", "", "now provisional" if new.provisional else "no longer provisional"))
    return found


def item_changes(old: Item, new: Item) -> list[str]:
    details = []
    if old.text != new.text:
        details.append(f'"{old.text}" → "{new.text}"')
    elif old.violation != new.violation:
        details.append(f'breach "{old.violation}" → "{new.violation}"')
    if old.check != new.check:
        details.append(f"check {_check(old)} → {_check(new)}")
    if old.weight != new.weight:
        details.append(f"weight {old.weight:g} → {new.weight:g}")
    if old.kind != new.kind:
        details.append(f"now {new.kind}")
    flags = {
        "kills": ("no longer kills", "now kills"),
        "enabled": ("switched off", "switched on"),
        "provisional": ("now established", "now provisional"),
    }
    return details + [
        words[getattr(new, name)] for name, words in flags.items() if getattr(old, name) != getattr(new, name)
    ]


def _check(item: Item) -> str:
    return item.check.model_dump_json(exclude_none=True) if item.check else "none"
