import pytest

from tests.support import python

# Each place is one where the signal can land, made certain by raising it from there.
COMMAND = """
import io, os, signal, sys
from pathlib import Path
from keras_vqa import cli
from keras_vqa.console import note, progress_bar
from keras_vqa.files import replacing

def ctrl_c(*_):
    signal.raise_signal(signal.SIGINT)

def while_printing():
    class Interrupted(io.FileIO):
        write = ctrl_c
    raw = Interrupted(sys.stderr.fileno(), "w", closefd=False)
    sys.stderr = io.TextIOWrapper(io.BufferedWriter(raw))
    note("Epoch 2")

def in_a_destructor():
    type("Resource", (), {"__del__": ctrl_c})()

def where_errors_are_replaced():
    try:
        ctrl_c()
    except BaseException:
        raise ValueError("A library's own error")

def under_a_bar():
    with progress_bar("Training", 10):
        ctrl_c()

def after_the_reader_left():
    reading, writing = os.pipe()
    os.close(reading)
    os.dup2(writing, sys.stderr.fileno())
    ctrl_c()

@cli.app.command()
def train(place: str, file: Path):
    with replacing(file) as temporary:
        temporary.write_text("new")
        globals()[place]()

cli.main()
"""


def interrupted(place, folder, **options):
    (folder / "kept.txt").write_text("old")
    result = python("-c", COMMAND, "train", place, folder / "kept.txt", check=False, **options)
    assert result.returncode == 130, result.stderr
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"kept.txt": "old"}
    return result.stderr


@pytest.mark.parametrize(
    "place", ["while_printing", "in_a_destructor", "where_errors_are_replaced"]
)
def test_ctrl_c_stops_a_command_wherever_it_lands(tmp_path, place):
    said = interrupted(place, tmp_path)
    assert said == "\nFinished epochs and images are saved. Run the same command again to go on.\n"


def test_ctrl_c_gives_the_terminal_its_cursor_back(tmp_path):
    said = interrupted("under_a_bar", tmp_path, environment={"FORCE_COLOR": "1", "TERM": "xterm"})
    assert said.rindex("\x1b[?25h") > said.rindex("\x1b[?25l")


def test_ctrl_c_stops_a_command_whose_pipe_it_has_closed(tmp_path):
    assert interrupted("after_the_reader_left", tmp_path) == ""
