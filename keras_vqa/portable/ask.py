"""Answer a question about a photo with the model in this folder.

    python ask.py PHOTO QUESTION [--choice TEXT]... [--top K]

Or, from Python:

    import ask

    model = ask.load()
    photo = model.encode("photo.jpg")  # Once, for any number of questions.
    model.ask(photo, "What is on the table?")
    model.ask(photo, "Is it day or night?", choices=["day", "night"])
"""

import argparse
import json
import sys
from pathlib import Path

from keras_vqa.errors import InputError, describe
from keras_vqa.portable.model import ExportedModel


def load(threads: int | None = None) -> ExportedModel:
    """The model in this folder. By default it uses every core that the process may."""
    return ExportedModel(Path(__file__).parent, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description="Answer a question about a photo, as JSON.")
    parser.add_argument("photo", help="a photo; for a model of imported features, an .npz file")
    parser.add_argument("question")
    parser.add_argument("--choice", action="append", default=[], help="a candidate answer")
    parser.add_argument("--top", type=int, metavar="K", help="the number of answers")
    given = parser.parse_args()
    try:
        answer = load().ask(given.photo, given.question, given.choice, given.top)
    except (InputError, OSError) as error:
        sys.exit(f"Error: {describe(error)}")
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}. Install this folder's requirements.txt.")
    print(json.dumps(answer, indent=2))


if __name__ == "__main__":
    main()
