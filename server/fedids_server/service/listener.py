"""The coordinator's one listening socket."""

import ipaddress
import logging
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from fedids.errors import InputError
from fedids_certs.authority import Authority
from fedids_certs.documents import IdentityError
from fedids_server.service.auth import AuthMiddleware
from fedids_server.service.jobs.folders import Presence

_LOOK_S = 0.25
_PRESENT_S = 15

log = logging.getLogger("fedids")


@contextmanager
def open_port(auth: AuthMiddleware, authority: Authority, address: str | None = None) -> Iterator[None]:
    """Serve the gate over TLS, and follow changes to the roster and the certificate."""
    address, port = address or _default_address(authority.invitation.host), authority.invitation.port
    try:
        listening = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {address} port {port}: {error.strerror}") from error
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        auth,
        ssl_certfile=authority.server_pem,
        lifespan="off",
        ws="none",
        http="h11",
        proxy_headers=False,
        server_header=False,
        log_level="critical",
        timeout_keep_alive=60,
        timeout_graceful_shutdown=1,
    )
    config.load()
    tls = config.ssl
    if tls is None:
        raise InputError(f"{authority.server_pem}: it holds no certificate")
    tls.minimum_version = ssl.TLSVersion.TLSv1_3
    server = uvicorn.Server(config)
    threads = [
        threading.Thread(target=server.run, args=([listening],), daemon=True),
        threading.Thread(target=follow_files, args=(auth, authority, tls.load_cert_chain), daemon=True),
    ]
    for thread in threads:
        thread.start()
    log.info("Listening on %s port %d, as %s.", address, port, authority.invitation.address)
    try:
        yield
    finally:
        auth.is_closing = server.should_exit = True
        for thread in threads:
            thread.join(3)


def _default_address(host: str) -> str:
    """Every address, unless the sites were told to call this machine's loopback."""
    try:
        is_loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        return "127.0.0.1" if host.casefold() == "localhost" else "0.0.0.0"
    return host if is_loopback else "::" if ":" in host else "0.0.0.0"


def follow_files(auth: AuthMiddleware, authority: Authority, load_certificate: Callable[[Path], None]) -> None:
    """Until the gate closes, take up a changed roster or certificate, and write down which sites are connected."""
    versions, present = None, None
    while not auth.is_closing:
        try:
            files = (authority.folder / "roster.json", authority.server_pem)
            if versions != (versions := [(file.stat().st_ino, file.stat().st_mtime_ns) for file in files]):
                auth.roster = authority.roster()
                load_certificate(authority.server_pem)
            since = auth.clock.monotonic() - _PRESENT_S
            here = [site.name for site in auth.roster.sites if auth.last_seen.get(site.login_key, since) > since]
            if here != present:
                present = here
                log.info("Connected: %s.", ", ".join(here) or "no site")
                Presence(sites=here).write(authority.folder / "presence.json")
        except (OSError, IdentityError, InputError) as error:
            log.info("%s", error)
            auth.clock.sleep(5)
        auth.clock.sleep(_LOOK_S)
