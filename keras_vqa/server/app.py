"""The web application: one JSON endpoint, a health check and a page."""

import hashlib
import io
import threading
from pathlib import Path
from typing import Annotated, Any

import cachetools
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from PIL import Image
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from keras_vqa import __version__
from keras_vqa.answering import Run
from keras_vqa.errors import InputError
from keras_vqa.features import ImageFeatures
from keras_vqa.limits import MAX_QUESTION_CHARACTERS, MAX_UPLOAD_BYTES
from keras_vqa.photos import open_photo
from keras_vqa.pictures import data_url, overlays, preview
from keras_vqa.server.guard import Guard

_CACHED_PHOTOS = 64
_PAGE_POLICY = (
    "default-src 'none'; img-src data: blob:; connect-src 'self'; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'"
)


class Ask(BaseModel):
    """A question, with either a photo or the id of one sent before."""

    model_config = ConfigDict(extra="forbid")

    question: str
    image: Base64Bytes | None = Field(None, description="The photo's file, in base64.")
    photo_id: str | None = Field(None, description="From an earlier reply.")
    choices: list[Annotated[str, Field(max_length=MAX_QUESTION_CHARACTERS)]] = []
    attention: bool = Field(False, description="Whether to return pictures of the attention.")


class Scored(BaseModel):
    answer: str
    score: float


class Reply(BaseModel):
    answers: list[Scored] = Field(description="Best first.")
    photo_id: str = Field(description="Asks about the same photo without sending it again.")
    attention: list[str] = Field(description="A JPEG data URL for each glimpse.")
    words: list[tuple[str, float]] | None = Field(description="Attention on each word, if any.")


def create_app(run: Run) -> FastAPI:
    """An ASGI application that answers with `run`."""
    # The first question compiles both models, and shows that this run can read photos.
    run.ask(Image.new("RGB", (8, 8)), "ready?", ["yes", "no"])
    # The interactive documentation pages are off: they load scripts from elsewhere.
    app = FastAPI(title="keras-vqa", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, largest_body=MAX_UPLOAD_BYTES * 4 // 3 + 2**20)
    page = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    photos: cachetools.LRUCache[str, tuple[ImageFeatures, Image.Image]]
    photos, turn = cachetools.LRUCache(_CACHED_PHOTOS), threading.Lock()

    @app.exception_handler(InputError)
    def refuse(request: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 400)

    @app.exception_handler(RequestValidationError)
    def explain(request: Request, error: RequestValidationError) -> JSONResponse:
        # FastAPI's own reply would send the whole upload back.
        problems = (f"{e['loc'][-1]!s:.80}: {e['msg']}" for e in error.errors()[:5])
        return JSONResponse({"detail": "; ".join(problems)}, 422)

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "needs_choices": run.settings.scores_choices}

    @app.post("/ask")
    def ask(request: Ask) -> Reply:
        if (request.image is None) == (request.photo_id is None):
            raise InputError("Give either `image` or `photo_id`.")
        if len(request.image or b"") > MAX_UPLOAD_BYTES:
            raise HTTPException(413, f"The photo is over {MAX_UPLOAD_BYTES // 2**20} MB.")
        photo_id = request.photo_id or hashlib.sha256(request.image or b"").hexdigest()
        with turn:  # One at a time, so that only one photo is ever decoded in memory.
            if photo_id not in photos:
                if request.image is None:
                    raise HTTPException(404, "That photo is no longer held. Send it again.")
                photo = open_photo(io.BytesIO(request.image))
                photos[photo_id] = run.encode(photo), preview(photo)
            seen, small = photos[photo_id]
            answer = run.ask(seen, request.question, request.choices)
        maps = overlays(small, answer.boxes, answer.region_attention) if request.attention else []
        return Reply(
            **answer.to_json(),
            photo_id=photo_id,
            attention=[data_url(picture) for picture in maps],
            words=answer.word_attention,
        )

    return app
