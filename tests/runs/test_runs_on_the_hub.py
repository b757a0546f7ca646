"""huggingface_hub itself: offline with a cache made here, and against a local stand-in."""

import hashlib
import json
import shutil
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path, PureWindowsPath

import pytest
from huggingface_hub import constants

import keras_vqa
from keras_vqa import InputError
from keras_vqa.runs.hub import HubName, hub_name, local_folder
from keras_vqa.runs.privacy import NEEDED_FILES, PUBLISHED_FILES
from tests.cli.test_commands import command
from tests.features.test_hub import COMMIT, Hub

RUN = json.dumps({"format_version": 2, "settings": {}}).encode()
REPOSITORIES = {
    "run": dict.fromkeys([*NEEDED_FILES, "checkpoint.npz", "report.html"], RUN),
    "part": {"run.json": RUN},
    "other": {"run.json": b"{}", "model.keras": b"large"},
    "tower": {"config.json": b"{}"},
}


class RunHub(Hub):
    def do_GET(self):
        name, action, revision, *rest = self.path.partition("?")[0].split("/us/")[1].split("/")
        if (files := REPOSITORIES.get(name)) is None:
            self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        elif revision not in ("main", COMMIT):
            self.reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
        elif action == "tree":
            tree = [{"type": "file", "path": n, "size": len(c), "oid": n} for n, c in files.items()]
            self.reply(200, json.dumps(tree).encode())
        elif action == "revision":
            siblings = [{"rfilename": file} for file in files]
            self.reply(200, json.dumps({"id": name, "sha": COMMIT, "siblings": siblings}).encode())
        elif rest[0] in files:
            tag = hashlib.sha1(rest[0].encode()).hexdigest()
            self.reply(200, files[rest[0]], {"X-Repo-Commit": COMMIT, "ETag": f'"{tag}"'})
        else:
            self.reply(404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})

    do_HEAD = do_GET


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "hub"


@pytest.fixture
def online(cache, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), RunHub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield
        server.shutdown()


@pytest.fixture
def snapshot(cache, photo_run):
    """The run as `hf://us/shapes`, with the file that says where its local backbone is."""
    repository = cache / "models--us--shapes"
    for folder in ("refs", "blobs", f"snapshots/{COMMIT}"):
        (repository / folder).mkdir(parents=True)
    for ref in ("main", "v1"):
        (repository / "refs" / ref).write_text(COMMIT)
    for number, name in enumerate((*PUBLISHED_FILES, "private.json")):
        blob = shutil.copy(photo_run.folder.path / name, repository / "blobs" / str(number))
        (repository / "snapshots" / COMMIT / name).symlink_to(blob)
    return repository / "snapshots" / COMMIT


@pytest.mark.parametrize("kind", [str, Path, PureWindowsPath])
def test_a_name_survives_being_made_a_path(kind):
    assert hub_name(kind("hf://us/run.v2")) == HubName("us/run.v2")
    assert str(hub_name(kind("hf://us/run@refs/pr/1/"))) == "hf://us/run@refs/pr/1"
    assert hub_name(kind("runs/hf/us/run")) is None
    for name in ("hf://run", "hf://us/run/inner", "hf://us/run@"):
        with pytest.raises(InputError, match="is named hf://owner/name"):
            hub_name(kind(name))


def test_commands_take_a_cached_run_and_leave_the_cache_alone(
    snapshot, photo_run, shapes, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    before = sorted(snapshot.iterdir())
    Path("two.csv").write_text("image,question,answer\nphoto1.png,Where is it?,top left\n")
    command("report", "hf://us/shapes@v1", "two.csv", "--images", shapes / "photos")
    page = Path("report.html").read_text("utf-8")
    assert "<h1>hf://us/shapes@v1: error report" in page
    assert COMMIT not in page
    assert sorted(snapshot.iterdir()) == before


def test_a_local_backbone_that_was_not_published_is_explained(snapshot, shapes):
    (snapshot / "private.json").unlink()
    run = keras_vqa.load(f"hf://us/shapes@{COMMIT}")
    assert run.preprocessor.examples == []
    with pytest.raises(InputError, match="on its owner's machine"):
        run.ask(shapes / "photos" / "photo1.png", "Where is it?")


def test_without_a_connection_a_new_run_is_explained(cache):
    with pytest.raises(InputError, match=r"hf://us/new has not been downloaded.*connection"):
        keras_vqa.load("hf://us/new")


def test_only_what_answers_is_downloaded(online, monkeypatch):
    folder = local_folder("hf://us/run")
    assert {path.name for path in folder.iterdir()} == set(NEEDED_FILES)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert local_folder("hf://us/run") == folder


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nowhere", "was not found.*HF_TOKEN"),
        ("run@v9", "no branch, tag or commit 'v9'"),
        ("tower", "not a keras-vqa run: it has no run.json"),
        ("other", "another program's"),
        ("part", "lacks words.json, answers.json, model.keras"),
    ],
)
def test_what_is_not_a_run_is_named_and_its_weights_stay(online, cache, name, message):
    with pytest.raises(InputError, match=message):
        local_folder(f"hf://us/{name}")
    assert not list(cache.rglob("model.keras"))
