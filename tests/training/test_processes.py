import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import filelock
import pytest

from keras_vqa import InputError
from keras_vqa.console import note, silenced
from keras_vqa.training.processes import run_in_child, run_in_children
from tests.support import ROOT


def test_calls_run_side_by_side_and_results_come_back_in_order(tmp_path, capsys):
    def meet(mine, other):
        (tmp_path / mine).touch()
        while not (tmp_path / other).exists():
            time.sleep(0.01)
        note(f"[{mine}] é")
        return mine, os.getpid(), os.environ["KERAS_BACKEND"]

    first, second = run_in_children([partial(meet, "a", "b"), partial(meet, "b", "a")], jobs=2)
    assert (first[0], second[0]) == ("a", "b")
    assert len({first[1], second[1], os.getpid()}) == 3
    assert first[2] == sys.modules["keras"].backend.backend()
    assert sorted(capsys.readouterr().err.splitlines()) == ["[a] é", "[b] é"]
    with silenced():
        run_in_child(partial(print, "A library's chatter"))
    assert capsys.readouterr() == ("", "")


def test_a_failure_comes_back_and_stops_the_others():
    def fail():
        raise InputError("Bad data")

    began = time.monotonic()
    with pytest.raises(InputError, match="Bad data") as caught:
        run_in_children([partial(time.sleep, 100), fail, partial(time.sleep, 100)], jobs=2)
    assert time.monotonic() - began < 50
    assert "in fail" in caught.value.__notes__[0]
    with pytest.raises(ChildProcessError, match=r"(?s)status 9.*Out of memory"):
        run_in_child(lambda: (print("Out of memory"), os._exit(9)))
    with pytest.raises(InputError, match="cannot be sent to a child process"):
        run_in_child(partial(print, threading.Lock()))


# No main guard. The module is loaded by its path, since its package would import Keras.
SCRIPT = """
import signal
import runpy, sys, time
import filelock
from keras_vqa import allocator
from keras_vqa.files import replacing

def work():
    with filelock.FileLock(folder + "/lock"), replacing(folder + "/model") as draft:
        draft.touch()
        print("Tuned" if allocator.is_tuned() else "Untuned")
        time.sleep(100)

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
folder = sys.argv[1]
allocator.tune_process()
try:
    runpy.run_path("training/processes.py")["run_in_child"](work)
except KeyboardInterrupt:
    pass
"""


@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
@pytest.mark.parametrize("how", ["kill", "ctrl-c"])
def test_a_child_ends_with_its_parent_and_leaves_no_draft(tmp_path, how):
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT, tmp_path],
        stderr=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        start_new_session=True,
    ) as parent:
        assert parent.stderr.readline() == "Tuned\n"
        parent.kill() if how == "kill" else os.killpg(parent.pid, signal.SIGINT)
        assert parent.stderr.read() == ""
    with filelock.FileLock(tmp_path / "lock", timeout=30):
        assert {file.name for file in tmp_path.iterdir()} == {"lock"}
