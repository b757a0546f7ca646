"""The web application: one JSON endpoint, a health check and a page."""

import io
import re
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from PIL import Image
from pydantic import Base64Bytes, BaseModel, BeforeValidator, ConfigDict, Field

from keras_vqa import __version__
from keras_vqa.answering import Run
from keras_vqa.errors import InputError
from keras_vqa.limits import MAX_CHOICES, MAX_QUESTION_CHARACTERS, MAX_UPLOAD_BYTES
from keras_vqa.pictures import attention_maps, data_url, preview
from keras_vqa.server.guard import Guard

_LISTED_ANSWERS = 15
_PAGE_POLICY = (
    "default-src 'none'; img-src data:; connect-src 'self'; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'"
)


def _whole_characters(text: Any) -> Any:
    """JSON can hold half an emoji, which no encoding can."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text) if isinstance(text, str) else text


def _without_url_prefix(image: Any) -> Any:
    is_url = isinstance(image, str) and image.startswith("data:")
    return image.partition(",")[2] if is_url else image


Text = Annotated[str, Field(max_length=MAX_QUESTION_CHARACTERS), BeforeValidator(_whole_characters)]


class Ask(BaseModel):
    """A question, with either a photo or the id of one sent before."""

    model_config = ConfigDict(extra="forbid")

    question: Text
    image: Annotated[Base64Bytes | None, BeforeValidator(_without_url_prefix)] = Field(
        None, description="The photo's file, in base64 or as a data URL."
    )
    photo_id: str | None = Field(None, description="From an earlier reply.")
    choices: list[Text] = []
    attention: bool = Field(False, description="Whether to return pictures of the attention.")


class Scored(BaseModel):
    """An answer, and the model's confidence in it from 0 to 1."""

    answer: str
    score: float


class Reply(BaseModel):
    """The answers to one question."""

    answers: list[Scored] = Field(description="Best first.")
    sure: bool = Field(description="Whether the best answer can be relied on.")
    warnings: list[str] = Field(description="Sentences on why it may be wrong.")
    photo_id: str = Field(description="Asks about the same photo without sending it again.")
    attention: list[str] = Field(description="A JPEG data URL for each glimpse.")
    captions: list[str] = Field(description="What each of those pictures shows.")
    words: list[tuple[str, float]] | None = Field(description="Attention on each word, if any.")


class Health(BaseModel):
    """That the server is up, and what it can be asked."""

    status: str = "ok"
    needs_choices: bool
    examples: list[str] = Field(description="Questions like those that the model was trained on.")
    answers: list[str] = Field(description="Its commonest answers.")
    max_choices: int
    max_photo_bytes: int = MAX_UPLOAD_BYTES


def _problem(error: Mapping[str, Any]) -> str:
    if error["type"] == "json_invalid" or error["loc"] == ("body",):
        return (
            'Send a JSON object, such as {"question": "...", "image": "..."}, as application/json'
        )
    if error["type"] == "base64_decode":
        return "image: Send the photo's file in base64"
    return f"{_whole_characters(str(error['loc'][1])):.80}: {error['msg']}"


def create_app(run: Run) -> FastAPI:
    """An ASGI application that answers with `run`."""
    if (encoder := run.preprocessor.encoder).is_imported:
        raise InputError(
            f"{run.name} needs {encoder}, so it cannot answer about an uploaded photo. "
            "Serve a run that was trained on photos, or export this one."
        )
    # The first question compiles the backbone and the model.
    run.ask(Image.new("RGB", (8, 8)), "ready?", ["yes", "no"])
    # The interactive documentation pages are off: they load scripts from elsewhere.
    app = FastAPI(title="keras-vqa", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, largest_body=MAX_UPLOAD_BYTES * 4 // 3 + 2**20)
    page = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    turn = threading.Lock()

    @app.exception_handler(InputError)
    def refuse(request: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 400)

    @app.exception_handler(RequestValidationError)
    def explain(request: Request, error: RequestValidationError) -> JSONResponse:
        # FastAPI's own reply would send the whole upload back.
        return JSONResponse({"detail": "; ".join(map(_problem, error.errors()[:5])) + "."}, 422)

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    @app.get("/health")
    async def health() -> Health:
        return Health(
            needs_choices="choices" in run.signature,
            examples=run.preprocessor.examples,
            answers=run.vocabulary.answers[:_LISTED_ANSWERS],
            max_choices=run.signature.sizes.get("choices", MAX_CHOICES),
        )

    @app.post("/ask")
    def ask(request: Ask) -> Reply:
        if (request.image is None) == (request.photo_id is None):
            raise InputError("Give either `image` or `photo_id`.")
        if len(request.image or b"") > MAX_UPLOAD_BYTES:
            raise HTTPException(413, f"The photo is over {MAX_UPLOAD_BYTES // 2**20} MB.")
        with turn:  # One at a time, so that only one photo is ever decoded in memory.
            photo = run.photos.get(request.photo_id or "")
            if request.image is not None:
                photo = run.photos.add(io.BytesIO(request.image))
            if photo is None:
                raise HTTPException(404, "That photo is no longer held. Send it again.")
            answer = run.ask(photo.features, request.question, request.choices)
        maps = []
        if request.attention:
            maps = attention_maps(preview(photo.preview), answer.boxes, answer.region_attention)
        return Reply(
            **answer.to_json(),
            photo_id=photo.id,
            attention=[data_url(each.picture) for each in maps],
            captions=[each.caption for each in maps],
            words=answer.word_attention,
        )

    return app
