"""What people see on the console while they wait."""

import logging
import sys
from collections.abc import Iterable
from typing import TypeVar

from mmengine.dist import is_main_process
from mmengine.logging import MMLogger
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress, track

Item = TypeVar("Item")


def printable(text: str) -> str:
    """With line breaks and terminal controls spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def tell(*lines: str) -> None:
    """Print lines for the user, from one process only, and keep them in the run's log file."""
    if not is_main_process():
        return
    text = "\n".join(map(printable, lines))
    print(text, flush=True)
    record = logging.LogRecord("adaptpoint", logging.INFO, __file__, 0, text, None, None)
    for handler in MMLogger.get_current_instance().handlers:
        if isinstance(handler, logging.FileHandler):
            handler.handle(record)


def _terminal() -> Console | None:
    console = Console(file=sys.stderr)
    return console if console.is_terminal and is_main_process() else None


def tracked(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Iterate under a progress bar on standard error, if that is a terminal."""
    if (console := _terminal()) is None:
        return items
    return track(items, escape(description), total, console=console, transient=True)


def progress_bar() -> Progress:
    """A bar to start, advance and stop by hand. It shows on a terminal only, and leaves nothing."""
    console = _terminal()
    return Progress(console=console, transient=True, disable=console is None, refresh_per_second=2)
