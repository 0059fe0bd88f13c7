"""`fedids console`: the federation on one page. It listens on loopback, needs a token, and only reads."""

import logging
import secrets
import socket
from collections.abc import Awaitable, Callable
from http import HTTPStatus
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

_TOKEN_BYTES = 32
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

log = logging.getLogger("fedids")


class Token:
    """The secret in console.token. It is read for every request, so deleting or changing the file ends it at once.

    Args:
        folder: The coordinator's folder.
        on_new: Called with each token when it is first seen.
    """

    def __init__(self, folder: Path, on_new: Callable[[str], None]) -> None:
        self._file = folder / "console.token"
        self._on_new = on_new
        self._last_seen = ""

    def current(self) -> str:
        """The token in the file. If the file is missing or holds none, a random one is written."""
        with error_context(self._file):
            token = self._file.read_text("utf-8-sig", errors="replace").strip() if self._file.exists() else ""
            if not (token and token.isascii() and token.isprintable()):
                token = secrets.token_urlsafe(_TOKEN_BYTES)
                write_file(self._file, token.encode(), mode=0o600)
        if token != self._last_seen:
            self._last_seen = token
            self._on_new(token)
        return token

    def matches(self, given: str) -> bool:
        """Whether this is the current token. The comparison takes constant time."""
        try:
            return secrets.compare_digest(given.encode(), self.current().encode())
        except InputError as error:
            log.warning("Nobody is let in: %s", error)
            return False


def console_app(folder: Path, token: Token, cookie: str) -> FastAPI:
    """The console's web app.

    Args:
        folder: The coordinator's folder.
        token: Every request needs it, in the query, as a bearer token or in the cookie.
        cookie: The cookie's name. Browsers share cookies between the ports of a host, so each console has its own.
    """
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def require_token(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        given = request.query_params.get("token") or bearer or request.cookies.get(cookie, "")
        if not token.matches(given):
            advice = "Open the address that `fedids console` printed last."
            response = Response(advice, HTTPStatus.UNAUTHORIZED, media_type="text/plain")
        elif "token" in request.query_params:
            # This takes the token out of the address bar and the history. With two slashes, a path would name a host.
            response = RedirectResponse("/" + request.url.path.lstrip("/\\"), HTTPStatus.SEE_OTHER)
            response.set_cookie(cookie, given, httponly=True, samesite="strict")
        else:
            response = await call_next(request)
        response.headers.update(_HEADERS)
        return response

    @app.get("/")
    def page() -> HTMLResponse:
        return HTMLResponse(render(overview(folder, needs_health_reports=False)))

    @app.get("/status.json")
    def status() -> JSONResponse:
        return JSONResponse({"format_version": 1, **overview(folder, needs_health_reports=False)})

    @app.get("/models/{number}")
    def report(number: int) -> HTMLResponse:
        file = folders.TrainingFolder(folder, number).path / "report.html"
        if not file.exists():
            raise HTTPException(HTTPStatus.NOT_FOUND)
        return HTMLResponse(file.read_bytes())

    return app


def serve(folder: Path, port: int, announce: Callable[[str], None]) -> None:
    """Serve the console until the process is stopped. `announce` is given its address, with each new token."""
    check_federation(folder)
    with error_context(f"--port {port}"):
        listener = socket.create_server(("127.0.0.1", port))
    _, port = listener.getsockname()  # The system chooses it if 0 was asked for.
    token = Token(folder, lambda new: announce(f"http://127.0.0.1:{port}/?token={quote(new)}"))
    token.current()
    app = console_app(folder, token, f"fedids_{port}")
    config = uvicorn.Config(app, log_level="warning", access_log=False, server_header=False)
    uvicorn.Server(config).run([listener])
