"""Calling a function in a fresh child process.

TensorFlow never frees a compiled training step, some 250 MB for each model, so a search or a study
trains each of its models in a process that then ends. `multiprocessing` would need a main guard in
the user's script, could not take a function from a notebook, and would outlive a killed parent.

The child runs this file. Its standard input brings the call, and ends when the parent does. Its
standard output takes the outcome back, and what it prints becomes the parent's notes.
"""

import contextlib
import contextvars
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import IO, Any

import cloudpickle

from keras_vqa import allocator
from keras_vqa.console import is_silenced, note, silenced
from keras_vqa.errors import InputError
from keras_vqa.files import remove_drafts
from keras_vqa.startup import configure_libraries, quiet_startup


def run_in_child[Result](call: Callable[[], Result]) -> Result:
    """Return what `call()` returns in a new process, or raise what it raises.

    Give it arguments with `functools.partial`. They, and the result, must be picklable.
    """
    return run_in_children([call])[0]


def run_in_children[Result](calls: Iterable[Callable[[], Result]], jobs: int = 1) -> list[Result]:
    """`run_in_child` for each call, `jobs` at a time. The first failure stops the others."""
    if jobs < 1:
        raise InputError(f"`jobs` must be at least 1. Received: {jobs}")
    children = [_Child(call) for call in calls]
    with ThreadPoolExecutor(jobs) as pool:
        try:
            futures = [pool.submit(contextvars.copy_context().run, c.run) for c in children]
            for future in as_completed(futures):
                future.result()
        finally:
            for child in reversed(children):  # Those that wait must not take a freed place.
                child.stop()
    return [future.result() for future in futures]


class _Child:
    def __init__(self, call: Callable[[], Any]) -> None:
        self._call, self._is_stopped, self._starting = call, False, threading.Lock()
        self._lifeline: IO[bytes] | None = None

    def run(self) -> Any:
        with self._starting:
            if self._is_stopped:
                return None
            request = _request(self._call)
            pipe = subprocess.PIPE
            process: Any = subprocess.Popen(
                [sys.executable, "-P", "-u", __file__],
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=_environment(),
            )
            self._lifeline = process.stdin
        last_lines: deque[str] = deque(maxlen=5)
        relay = threading.Thread(
            target=contextvars.copy_context().run, args=(_relay, process.stderr, last_lines)
        )
        relay.start()
        with contextlib.suppress(OSError, ValueError):  # It has died, or has been stopped.
            process.stdin.write(len(request).to_bytes(8) + request)
            process.stdin.flush()
        del request
        with process.stdout as replies:
            reply = replies.read()
        relay.join()
        status = process.wait()
        self.stop()
        if status:
            raise ChildProcessError(
                f"A child process ended with status {status}. If memory ran out, train a smaller "
                "model, or fewer at once. Its last lines were:\n" + "\n".join(last_lines)
            )
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        return result

    def stop(self) -> None:
        with self._starting, contextlib.suppress(OSError):
            self._is_stopped = True
            if self._lifeline is not None:
                self._lifeline.close()


def _relay(printed: IO[bytes], last_lines: deque[str]) -> None:
    with printed:
        for line in printed:
            last_lines.append(line.decode(errors="replace").rstrip())
            note(last_lines[-1])


def _environment() -> dict[str, str]:
    own = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    if keras := sys.modules.get("keras"):
        own["KERAS_BACKEND"] = keras.backend.backend()
    return os.environ | own | {"PYTHONIOENCODING": "utf-8"}


def _request(call: Callable[[], Any]) -> bytes:
    try:
        work = cloudpickle.dumps(call)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"The work cannot be sent to a child process: {error}. A function given as `model` "
            "must open files and make layers itself, not take them from the code around it."
        ) from error
    return pickle.dumps((allocator.is_tuned(), is_silenced(), work))


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    try:
        is_tuned, quiet, work = pickle.loads(requests.read(int.from_bytes(requests.read(8))))
    except (EOFError, pickle.UnpicklingError):  # The parent has stopped already.
        os._exit(1)
    threading.Thread(target=_end_with, args=(requests,), daemon=True).start()
    configure_libraries()
    if is_tuned:
        allocator.tune_process()
    try:
        with quiet_startup(), allocator.collection_paused():  # Unpickling imports the back end.
            call = pickle.loads(work)
        del work
        with silenced(quiet):
            reply = cloudpickle.dumps((call(), None))
    except Exception as error:
        reply = cloudpickle.dumps((None, _portable(error)))
    replies.write(reply)
    replies.flush()
    os._exit(0)  # Unloading TensorFlow would take seconds.


def _end_with(requests: IO[bytes]) -> None:
    try:
        requests.read()
        remove_drafts()
    finally:
        os._exit(1)


def _portable(error: Exception) -> Exception:
    """The error with its traceback as a note; a plain one if it does not survive pickling."""
    origin = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In a child process:\n{origin}")
    return error


if __name__ == "__main__":
    _serve()
