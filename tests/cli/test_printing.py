import pytest
import typer

from keras_vqa.cli import app
from keras_vqa.cli.flags import flag_wording
from keras_vqa.cli.printing import print_scores, print_table
from keras_vqa.console import note, progress_bar, silenced


@pytest.mark.parametrize(
    ("command", "python", "flags"),
    [
        ("train", "Give `images` or `features`.", "Give --images or --features."),
        ("train", "`init_from`, `validation`", "--init-from, --val"),
        ("train", "`overwrite=True`, `skip_missing=True`", "--overwrite, --skip-missing"),
        ("train", "`split='train+val'`", "--split train+val"),
        ("train", "`columns={'image': 'A b', 'id': ''}`", "--column 'image=A b' --column id="),
        ("train", '`settings={"dropout.rate": 0.3}`', "--set dropout.rate=0.3"),
        ("train", "`dropout.rate`, `validation_share`", "`dropout.rate`, `validation_share`"),
        ("ask", "`choices` for `question`; `images`", "--choice for `question`; `images`"),
        ("evaluate", "Import them with `name='region'`.", "Import them with --name region."),
        ("tune", "`space`", "--vary"),
    ],
)
def test_a_message_names_the_running_commands_flags(command, python, flags):
    assert flag_wording(typer.main.get_group(app).commands[command].params)(python) == flags


def test_each_accuracy_is_printed_with_its_interval(capsys):
    scores = {"accuracy": 53.4, "interval": [44.1, 62.3], "questions": 204, "skipped": 3}
    scores |= {"by_type": {"interval": 50.0}, "interval_by_type": {"interval": [1.0, 99.0]}}
    print_scores(scores | {"trained_on": {"questions": 7, "photos": 2}})
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()] == [
        "accuracy 53.40 (95% interval 44.1 to 62.3)",
        "questions 204",
        "skipped 3",
        "by_type",
        "interval 50.00 (95% interval 1.0 to 99.0)",
        "trained_on",
        "questions 7",
        "photos 2",
    ]


def test_in_a_pipe_a_row_is_one_line_and_text_stays_text(capsys):
    long = "[bold]a[/b] :smile: " + "word " * 40 + "end"
    print_table([{"variant": long, "accuracy": 1.0}, {"variant": "猫", "sd": 12.345}])
    header, first, second = capsys.readouterr().out.splitlines()
    assert header.split() == ["variant", "accuracy", "sd"]
    assert first == f"{long}      1.00"
    assert len(second) + 1 == len(header)  # That character takes two cells.


def test_silence_lasts_for_one_block(capsys):
    with silenced(), silenced(False), progress_bar("Photos", 2) as advance:
        advance(1)
        note("Hidden")
    note("Shown")
    assert capsys.readouterr().err == "Shown\n"
