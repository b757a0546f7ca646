import socket
import threading
from contextlib import contextmanager

import httpx
import pytest
import uvicorn

from keras_vqa.server import create_app


@contextmanager
def _serving(run):
    server = uvicorn.Server(uvicorn.Config(create_app(run), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as opened:
                yield opened
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def serving():
    """Serves a run for the length of a `with` block, which gets a client."""
    return _serving


@pytest.fixture(scope="session")
def client(photo_run):
    with _serving(photo_run) as opened:
        yield opened
