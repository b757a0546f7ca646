"""Answering over HTTP. Needs the `serve` extra."""

from keras_vqa.errors import InputError

try:
    import uvicorn

    from keras_vqa.server.app import create_app
except ModuleNotFoundError as error:
    raise InputError(
        f'Serving needs {error.name}. Install it with: pip install ".[serve]"'
    ) from None

from keras_vqa.answering import Run

__all__ = ["create_app", "serve"]


def serve(run: Run, host: str = "127.0.0.1", port: int = 8000, *, verbose: int = 1) -> None:
    """Serve a run until interrupted. With `verbose=0`, only errors are logged.

    Example:
        ```python
        from keras_vqa.server import serve

        serve(keras_vqa.load("run"), port=8000)
        ```
    """
    level = "info" if verbose else "error"
    uvicorn.run(create_app(run), host=host, port=port, access_log=False, log_level=level)
