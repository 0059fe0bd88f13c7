"""`fedids console`: the federation on one page. It listens on loopback, needs a token, and only reads."""

import os
import secrets
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from fedids.errors import naming
from fedids_report.console_page import render
from fedids_server.service import orders
from fedids_server.service.overview import overview

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def token_of(folder: Path) -> str:
    """Made once. Delete the file to get another."""
    file = folder / "console.token"
    if not file.exists() or not file.read_text().strip():
        with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600), "w") as new:
            new.write(secrets.token_urlsafe(32))
    return file.read_text().strip()


def console_app(folder: Path, token: str, cookie: str) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def guard(request: Request, onward: Callable[[Request], Awaitable[Response]]) -> Response:
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        given = request.query_params.get("token") or bearer or request.cookies.get(cookie, "")
        if not secrets.compare_digest(given.encode(), token.encode()):
            response = Response("Open the address that `fedids console` printed.", 401, media_type="text/plain")
        elif "token" in request.query_params:  # Out of the address bar and the history.
            response = RedirectResponse("/" + request.url.path.lstrip("/\\"), 303)
            response.set_cookie(cookie, token, httponly=True, samesite="strict")
        else:
            response = await onward(request)
        response.headers.update(_HEADERS)
        return response

    @app.get("/")
    def page() -> HTMLResponse:
        return HTMLResponse(render(overview(folder)))

    @app.get("/status.json")
    def status() -> JSONResponse:
        return JSONResponse({"format_version": 1} | overview(folder))

    @app.get("/models/{number}")
    def report(number: int) -> HTMLResponse:
        if not (file := orders.TrainingFolder(folder, number).path / "report.html").exists():
            raise HTTPException(404)
        return HTMLResponse(file.read_bytes())

    return app


def serve(folder: Path, port: int, announce: Callable[[str], None]) -> None:
    overview(folder)
    with naming(f"--port {port}"):
        listener = socket.create_server(("127.0.0.1", port))
    port, token = listener.getsockname()[1], token_of(folder)
    announce(f"http://127.0.0.1:{port}/?token={token}")
    app = console_app(folder, token, f"fedids_{port}")
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, server_header=False)).run([listener])
