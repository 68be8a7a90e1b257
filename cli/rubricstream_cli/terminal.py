"""Text for a person at a terminal."""

import logging
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import click

T = TypeVar("T")


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot move the cursor or start a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[int] = ()) -> None:
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [(cell.rjust if i in numeric else cell.ljust)(widths[i]) for i, cell in enumerate(line)]
        click.echo("  ".join(cells).rstrip())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def say_cost(spent: float, cap: float, *, err: bool = True) -> None:
    say(f"Model calls cost ${spent:.4f} of at most ${cap:g}.", err=err)


def progress(steps: Iterable[T], total: int | None, unit: str) -> Iterable[T]:
    """Shows a bar on standard error, if that is a terminal and the work takes more than a second."""
    from tqdm import tqdm

    return tqdm(steps, total=total, unit=f" {unit}", delay=1, leave=False, disable=None)


@contextmanager
def busy(doing: str) -> Iterator[None]:
    """For work that has no steps to count: what it is, and a running clock."""
    from tqdm import tqdm

    done = threading.Event()

    def show() -> None:
        with tqdm(desc=printable(doing), bar_format="{desc} [{elapsed}]", delay=1, leave=False, disable=None) as line:
            while not done.wait(1):
                line.update()

    showing = threading.Thread(target=show)
    showing.start()
    try:
        yield
    finally:
        done.set()
        showing.join()


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(record.getMessage())


def show_warnings() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_OneLine())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
