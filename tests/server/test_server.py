import asyncio
import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor

import httpx

from keras_vqa.server.guard import Guard
from tests.support import COLOURS

COLOUR = "What colour is the square?"


def upload(shapes, number):
    return base64.b64encode((shapes / "photos" / f"photo{number}.png").read_bytes()).decode()


def test_a_photo_is_encoded_once_and_the_cache_is_bounded(client, shapes, photo_run, monkeypatch):
    first = client.post("/ask", json={"image": upload(shapes, 1), "question": COLOUR}).json()
    again = {"photo_id": first["photo_id"], "question": COLOUR, "attention": True}
    with monkeypatch.context() as patch:
        patch.setattr(photo_run, "towers", None)
        reply = client.post("/ask", json=again).json()
    assert reply["answers"] == first["answers"]
    assert (reply["answers"][0]["answer"], len(reply["attention"])) == ("green", 1)

    def colour(number):
        reply = client.post("/ask", json={"image": upload(shapes, number), "question": COLOUR})
        return reply.json()["answers"][0]["answer"]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(colour, range(4, 32))) == list(COLOURS) * 7
    for extra in range(64):  # Bytes after a PNG's end make it another file.
        photo_run.encode(io.BytesIO(base64.b64decode(upload(shapes, 0)) + bytes(extra)))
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


def test_a_data_url_and_half_an_emoji_are_taken(client, shapes):
    body = {
        "image": "data:image/png;base64," + upload(shapes, 1),
        "question": f"{COLOUR} \ud83d",
        "choices": ["green", "red \ud83d"],
    }
    headers = {"Content-Type": "application/json"}
    reply = client.post("/ask", content=json.dumps(body), headers=headers).json()
    assert [each["answer"] for each in reply["answers"]] == ["green", "red \ufffd"]
    assert {"sure", "warnings"} <= set(reply)
    broken = client.post("/ask", content="{", headers=headers)
    assert (broken.status_code, broken.json()["detail"][:18]) == (422, "Send a JSON object")
