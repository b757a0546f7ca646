import asyncio
import base64
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import uvicorn

from keras_vqa.server import app as application
from keras_vqa.server.guard import Guard
from tests.support import COLOURS

COLOUR = "What colour is the square?"


@pytest.fixture(scope="module")
def client(photo_run):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(application, "_CACHED_PHOTOS", 8)
        server = uvicorn.Server(
            uvicorn.Config(application.create_app(photo_run), log_level="error")
        )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        with httpx.Client(
            base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60, trust_env=False
        ) as opened:
            yield opened
        server.should_exit = True
        thread.join()


def upload(shapes, number):
    return base64.b64encode((shapes / "photos" / f"photo{number}.png").read_bytes()).decode()


def test_a_photo_is_encoded_once_and_the_cache_is_bounded(client, shapes, photo_run, monkeypatch):
    first = client.post("/ask", json={"image": upload(shapes, 1), "question": COLOUR}).json()
    again = {"photo_id": first["photo_id"], "question": COLOUR, "attention": True}
    with monkeypatch.context() as patch:
        patch.setattr(photo_run, "encode", None)
        reply = client.post("/ask", json=again).json()
    assert reply["answers"] == first["answers"]
    assert (reply["answers"][0]["answer"], len(reply["attention"])) == ("green", 1)

    def colour(number):
        reply = client.post("/ask", json={"image": upload(shapes, number), "question": COLOUR})
        return reply.json()["answers"][0]["answer"]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(colour, range(4, 32))) == list(COLOURS) * 7
    assert client.post("/ask", json=again).status_code == 404
    assert client.get("/health").json()["status"] == "ok"
    assert "/ask" in client.get("/openapi.json").json()["paths"]


def test_bad_requests_get_a_clear_4xx(client, shapes):
    path = str(shapes / "photos" / "photo1.png")
    for body, status, message in (
        (
            {"image": base64.b64encode(path.encode()).decode(), "question": COLOUR},
            400,
            "is not a JPEG",
        ),
        ({"photo_id": path, "question": COLOUR}, 404, "Send it again"),
        ({"path": path, "question": COLOUR}, 422, "path"),
        ({"image": "abcde", "question": COLOUR}, 422, "image"),
        ({"question": COLOUR}, 400, "either"),
        ({"image": upload(shapes, 1), "question": ""}, 400, "empty"),
        ({"image": upload(shapes, 1), "question": COLOUR, "choices": ["one"]}, 400, "2 to 20"),
        ({"image": "A" * 46 * 2**20, "question": COLOUR}, 413, "32 MB"),
    ):
        reply = client.post("/ask", json=body)
        assert (reply.status_code, message in reply.json()["detail"]) == (status, True), reply.text
    assert client.post("/ask", content=(b" " * 2**20 for _ in range(46))).status_code == 413


def test_the_queue_is_bounded():
    async def statuses():
        release = asyncio.Event()

        async def slow(scope, receive, send):
            await release.wait()
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body"})

        transport = httpx.ASGITransport(Guard(slow, largest_body=10, longest_queue=2))
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as local:
            requests = [asyncio.create_task(local.post("/")) for _ in range(3)]
            await asyncio.wait(requests, return_when=asyncio.FIRST_COMPLETED)
            release.set()
            return [
                reply.status_code
                for reply in (*await asyncio.gather(*requests), await local.post("/"))
            ]

    assert asyncio.run(statuses()) == [200, 200, 503, 200]


def test_the_page_works_by_keyboard_on_a_phone_and_text_stays_text(client, shapes, page):
    requests = []
    page.on("request", lambda request: requests.append(request))
    page.goto(str(client.base_url))
    page.get_by_role("button", name="Ask").press("Enter")
    assert page.get_by_role("status").inner_text() == "Choose a photo first."
    assert page.get_by_label("Photo: choose").evaluate("input => input === document.activeElement")
    page.get_by_label("Photo: choose").set_input_files(shapes / "photos" / "photo3.png")
    page.get_by_text("photo3.png is ready").wait_for()
    for count, question in enumerate(
        ("Where is it?", "What colour is the square <script>alert(1)</script>")
    ):
        page.keyboard.type(question)
        page.keyboard.press("Enter")
        page.locator("article").nth(count).wait_for()
    assert page.get_by_role("heading", level=2).first.inner_text() == question
    assert page.get_by_role("status").inner_text().startswith("<script> (")
    assert (
        page.get_by_alt_text("where the model looked").first.evaluate(
            "i => i.decode().then(() => i.naturalWidth)"
        )
        == 480
    )
    assert ["image" in r.post_data_json for r in requests if r.method == "POST"] == [True, False]
    assert all(r.url.startswith((str(client.base_url), "data:", "blob:")) for r in requests)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
