"""`fedids console`: the federation on one page. It listens on loopback, needs a token, and only reads."""

import logging
import secrets
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from fedids.errors import InputError, error_context
from fedids.storage.atomic import write_file
from fedids_certs.authority import check_federation
from fedids_report.console_page import render
from fedids_server.service.jobs import folders
from fedids_server.service.status import overview

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

log = logging.getLogger("fedids")


class Token:
    """It is read for every request, so that deleting or changing console.token ends the old one at once."""

    def __init__(self, folder: Path, on_new: Callable[[str], None]) -> None:
        self._file, self._on_new = folder / "console.token", on_new
        self._last = ""

    def current(self) -> str:
        with error_context(self._file):
            token = self._file.read_text("utf-8-sig", errors="replace").strip() if self._file.exists() else ""
            if not (token and token.isascii() and token.isprintable()):
                token = secrets.token_urlsafe(32)
                write_file(self._file, token.encode(), 0o600)
        if token != self._last:
            self._last = token
            self._on_new(token)
        return token

    def admits(self, given: str) -> bool:
        try:
            return secrets.compare_digest(given.encode(), self.current().encode())
        except InputError as error:
            log.warning("Nobody is let in: %s", error)
            return False


def console_app(folder: Path, token: Token, cookie: str) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def guard(request: Request, onward: Callable[[Request], Awaitable[Response]]) -> Response:
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        given = request.query_params.get("token") or bearer or request.cookies.get(cookie, "")
        if not token.admits(given):
            response = Response("Open the address that `fedids console` printed last.", 401, media_type="text/plain")
        elif "token" in request.query_params:  # Out of the address bar and the history.
            response = RedirectResponse("/" + request.url.path.lstrip("/\\"), 303)
            response.set_cookie(cookie, given, httponly=True, samesite="strict")
        else:
            response = await onward(request)
        response.headers.update(_HEADERS)
        return response

    @app.get("/")
    def page() -> HTMLResponse:
        return HTMLResponse(render(overview(folder, needs_health_reports=False)))

    @app.get("/status.json")
    def status() -> JSONResponse:
        return JSONResponse({"format_version": 1} | overview(folder, needs_health_reports=False))

    @app.get("/models/{number}")
    def report(number: int) -> HTMLResponse:
        if not (file := folders.TrainingFolder(folder, number).path / "report.html").exists():
            raise HTTPException(404)
        return HTMLResponse(file.read_bytes())

    return app


def serve(folder: Path, port: int, announce: Callable[[str], None]) -> None:
    check_federation(folder)
    with error_context(f"--port {port}"):
        listener = socket.create_server(("127.0.0.1", port))
    port = listener.getsockname()[1]
    token = Token(folder, lambda new: announce(f"http://127.0.0.1:{port}/?token={quote(new)}"))
    token.current()
    app = console_app(folder, token, f"fedids_{port}")
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, server_header=False)).run([listener])
