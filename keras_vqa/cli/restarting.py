"""Keeping a long search's memory flat.

TensorFlow never frees a compiled training step, which takes some 250 MB for each run. `tune` and
`ablate` go on where they stopped, so the command just takes its own place now and then.
"""

import os
import sys

RUNS_PER_PROCESS = 6


class Restarter:
    """Call it after each run is saved. Make it before standard error is redirected."""

    def __init__(self) -> None:
        self._runs, self._stderr = 0, os.dup(2)

    def __call__(self) -> None:
        self._runs += 1
        if self._runs >= RUNS_PER_PROCESS and os.name == "posix":  # Windows would detach it.
            sys.stdout.flush()
            os.dup2(self._stderr, 2)
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
