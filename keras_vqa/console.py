"""Notes and progress bars, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from datetime import timedelta

from rich import progress
from rich.console import Console

# Users' text stays text: no markup, emoji codes or highlighting.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

_SECONDS_BETWEEN_LOG_LINES = 30

_quiet = ContextVar("quiet", default=False)
_wording: Callable[[str], str] = str


@contextmanager
def silenced(quiet: bool = True) -> Iterator[None]:
    """Within it, this thread's notes and bars print nothing. An inner call cannot undo that."""
    token = _quiet.set(quiet or _quiet.get())
    try:
        yield
    finally:
        _quiet.reset(token)


def is_silenced() -> bool:
    """Whether this is within `silenced`."""
    return _quiet.get()


def note(message: str) -> None:
    """Tell the user something that is not a result."""
    if not is_silenced():
        console.print(_wording(message))


def reword_notes(wording: Callable[[str], str]) -> None:
    """Pass every later note through `wording`. The command line names its flags this way."""
    global _wording
    _wording = wording


@contextmanager
def progress_bar(label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. A log file gets a line now and then instead."""
    if is_silenced():
        yield lambda steps: None
        return
    bar = progress.Progress(
        progress.TextColumn(label, markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    task = bar.add_task(label, total=total, completed=done)
    last_line = time.monotonic()

    def advance(steps: int) -> None:
        nonlocal last_line
        bar.advance(task, steps)
        if bar.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
            last_line = time.monotonic()
            state = bar.tasks[0]
            left = timedelta(seconds=state.time_remaining or 0)
            done = f"{state.percentage:.0f}%, {left} left" if total else f"{state.completed:,}"
            note(f"{label}: {done}")

    with nullcontext() if bar.disable else bar:
        yield advance
