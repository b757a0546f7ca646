"""huggingface_hub itself, against a stand-in for the hub on this machine."""

import hashlib
import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from keras_vqa.backbones.cache import backbone_cache
from keras_vqa.features import EncoderId
from tests.support import python

COMMIT = "a" * 40
FILES = {"config.json": b"{}", "model.safetensors": b"weights", "preprocessor_config.json": b"[]"}
TERMS = "Access to model us/gated is restricted. You must be authenticated to access it."

# The hub reads its settings when it is imported, so each setting needs a process.
FETCH = """
import sys
from keras_vqa import InputError
from keras_vqa.backbones import EncoderId
from keras_vqa.backbones.hub import backbone_folder
for name in sys.argv[1:]:
    try:
        folder = backbone_folder(EncoderId.of_backbone(name, 224, 4))
        print(folder.name, *sorted(path.name for path in folder.iterdir()))
    except InputError as error:
        print(" ".join(str(error).split()))
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        if "/gated" in path:
            self.reply(401, b"", {"X-Error-Code": "GatedRepo", "X-Error-Message": TERMS})
        elif "/resolve/" in path:
            content = FILES[path.rpartition("/")[2]]
            tag = hashlib.sha1(content).hexdigest()
            self.reply(200, content, {"X-Repo-Commit": COMMIT, "ETag": f'"{tag}"'})
        elif "/tree/" in path:
            tree = [{"type": "file", "path": n, "size": len(c), "oid": n} for n, c in FILES.items()]
            self.reply(200, json.dumps(tree).encode())
        else:
            siblings = [{"rfilename": name} for name in FILES]
            self.reply(200, json.dumps({"id": "a/b", "sha": COMMIT, "siblings": siblings}).encode())

    do_HEAD = do_GET

    def do_CONNECT(self):  # As a proxy, it refuses everything.
        self.reply(403, b"")

    def reply(self, status, content, headers=None):
        self.send_response(status)
        for name, value in ((headers or {}) | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def fetch(tmp_path):
    """What becomes of each backbone, with a cache in `tmp_path`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"

        def fetch(*names, proxy=False, **changes):
            proxies = {"http_proxy": "", "all_proxy": "", "no_proxy": ""}
            proxies["https_proxy"] = f"http://{address}" if proxy else ""
            environment = {
                **proxies,
                **{name.upper(): value for name, value in proxies.items()},
                "HF_ENDPOINT": f"{'https' if proxy else 'http'}://{address}",
                "HF_HOME": str(tmp_path),
                "HF_HUB_CACHE": str(tmp_path / "hub"),
                "HF_HUB_OFFLINE": "0",
                "HF_HUB_DISABLE_TELEMETRY": "1",
                "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            }
            result = python("-c", FETCH, *names, environment=environment | changes)
            assert "Fetching" not in result.stderr  # No bar for what takes no time.
            return result.stdout.splitlines()

        yield fetch
        server.shutdown()


def leave_in_cache(home, names):
    """As another library leaves a model that it has used."""
    folder = home / "hub" / "models--us--tower"
    (folder / "snapshots" / COMMIT).mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "refs" / "main").write_text(COMMIT)
    for name in names:
        (folder / "snapshots" / COMMIT / name).write_bytes(FILES[name])


WHOLE = " ".join([COMMIT, *FILES])


def test_a_partial_cache_is_completed_and_a_gated_model_is_explained(fetch, tmp_path):
    leave_in_cache(tmp_path, ["config.json", "model.safetensors"])
    completed, again, gated = fetch("hf://us/tower", "hf://us/tower", "hf://us/gated")
    assert completed == again == WHOLE
    assert TERMS in gated
    assert "HF_TOKEN" in gated


def test_a_warm_cache_works_behind_a_refusing_proxy(fetch, tmp_path):
    leave_in_cache(tmp_path, FILES)
    latest, kept, cold = fetch(
        "hf://us/tower", f"hf://us/tower@{COMMIT}", "hf://us/new", proxy=True
    )
    assert latest == kept == WHOLE
    assert "The proxy refused" in cold
    assert "with a connection" in cold


def test_a_cache_that_cannot_be_written_has_a_cure(fetch, tmp_path):
    (tmp_path / "hub").touch()  # Unlike a read-only folder, this also stops the root user.
    (message,) = fetch("hf://us/tower")
    assert str(tmp_path / "hub") in message
    assert "HF_HOME" in message


def test_new_weights_under_an_old_name_get_a_new_cache_and_identity():
    latest = EncoderId.of_backbone("dinov2-small", 224, 4)
    old = EncoderId.of_backbone(f"dinov2-small@{COMMIT}", 224, 4)
    new = replace(old, revision="b" * 40)
    assert backbone_cache(old) != backbone_cache(new)
    assert not old.matches(new)
    assert latest.matches(new)
