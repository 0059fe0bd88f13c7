"""The outbound proxy that the environment names for an address.

httpx reads these variables too, but fails on common spellings of them, even on those that do not concern the address.
"""

import ipaddress
import re
import ssl
from urllib.request import getproxies_environment

import httpx
from socksio import SOCKSError

from fedids.errors import InputError

FAILURES = (httpx.HTTPError, SOCKSError)  # httpx lets the second through, as from a proxy that speaks no SOCKS.
_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST_AND_PORT = re.compile(r"(?:\[(?P<bracketed>.*)\]|(?P<plain>[^:]*))(?::(?P<port>\d+))?")


def transport_to(url: str, *, verify: ssl.SSLContext | None = None) -> httpx.HTTPTransport:
    """A transport through the proxy for this URL, if any. A client that is given one ignores the proxy variables.

    Args:
        url: Where the client's requests will go.
        verify: The authorities to trust. By default, the public ones.
    """
    return httpx.HTTPTransport(verify=verify or _default_trust(), proxy=proxy_for(url))


def proxy_for(url: str) -> httpx.Proxy | None:
    """The proxy in HTTPS_PROXY or HTTP_PROXY, or else in ALL_PROXY, unless NO_PROXY covers the URL's host.

    Lower-case names of these variables win.

    Raises:
        InputError: The variable holds no valid address.
    """
    target = httpx.URL(url)
    variables = {name: value.strip() for name, value in getproxies_environment().items()}
    name = target.scheme if variables.get(target.scheme) else "all"
    address = variables.get(name)
    exceptions = re.findall(r"[^\s,;]+", variables.get("no", "").lower())
    port = target.port or _DEFAULT_PORTS[target.scheme]
    if not address or any(_covers(exception, target.host, port) for exception in exceptions):
        return None
    proxy = _parse_proxy(address)
    if proxy is None:
        # The value is not quoted, since it may hold a password.
        raise InputError(f"{name.upper()}_PROXY: give it as http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT")
    return proxy


def _parse_proxy(address: str) -> httpx.Proxy | None:
    if "://" not in address:
        address = f"http://{address}"
    # Desktop proxy settings export SOCKS 5 as socks://.
    address = re.sub("^socks://", "socks5://", address, flags=re.IGNORECASE)
    trust = _default_trust() if address.lower().startswith("https:") else None
    try:
        proxy = httpx.Proxy(address, ssl_context=trust)
    except (ValueError, httpx.InvalidURL):
        return None
    return proxy if proxy.url.host else None


def _default_trust() -> ssl.SSLContext:
    """The public authorities, or those in SSL_CERT_FILE."""
    trust = httpx.create_ssl_context()
    # From Python 3.13 on, this flag refuses an authority made by a plain `openssl req -x509`.
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return trust


def _covers(exception: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY applies. It is *, a network, or a domain or an address with an optional port."""
    if exception == "*":
        return True
    exception = re.sub("^.*://", "", exception).rstrip("/")
    if parts := _HOST_AND_PORT.fullmatch(exception):
        if parts["port"] and int(parts["port"]) != port:
            return False
        exception = parts["bracketed"] or parts["plain"] or ""
    try:
        network = ipaddress.ip_network(re.sub(r"[][]", "", exception), strict=False)
        return ipaddress.ip_address(host) in network
    except ValueError:  # One of the two is a name.
        domain = exception.strip("*.")
        return f".{host.rstrip('.')}".endswith(f".{domain}")
