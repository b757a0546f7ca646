"""Kill training at random moments, and compare the result with an unbroken run.

python benchmarks/kills.py KILLS TRAIN_ARGUMENTS...

Every other kill waits for a file to be half written. Give enough epochs to outlast the kills.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from workload import command

import keras_vqa

kills, arguments, draws = int(sys.argv[1]), ["train", *sys.argv[2:]], random.Random(0)
with tempfile.TemporaryDirectory() as scratch:
    whole, broken, torn = Path(scratch, "whole"), Path(scratch, "broken"), 0
    command(*arguments, "--out", whole)
    for kill in range(kills):
        line = [sys.executable, "-m", "keras_vqa", *arguments, "--out", broken]
        with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr if line.startswith("Epoch"))
            time.sleep(draws.uniform(0, 0.3))
            while kill % 2 and process.poll() is None and not any(broken.glob(".*.partial.*")):
                pass
            if process.poll() is not None:
                sys.exit(f"Training ended before kill {kill + 1}. Give more epochs.")
            process.kill()
        torn += any(broken.glob(".*.partial.*"))
    command(*arguments, "--out", broken)
    states = [np.load(folder / "checkpoint.npz") for folder in (whole, broken)]
    same_state = all(
        np.array_equal(*(state[name] for state in states))
        for name in states[0]
        if name != "history"
    )
    same_best = all(
        map(
            np.array_equal,
            *(keras_vqa.load(folder).model.get_weights() for folder in (whole, broken)),
        )
    )
print(f"{kills} kills, {torn} in mid-save. Same state: {same_state}; same best: {same_best}.")
sys.exit(not (same_state and same_best))
