"""How to reach a host: its address, the proxy in between, and the TLS certificates to trust."""

import functools
import ipaddress
import os
import re
import socket
import ssl
import urllib.request
from contextlib import suppress

import httpx

from legato.net.provider import Dropped, Provider, Refused

_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_HOST = re.compile(r"[\w.:-]+")


def parse_url(provider: Provider, text: str) -> httpx.URL:
    """Raises EngineFailed for a bad address, and does not quote it, since it may hold a password."""
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in _PORTS or not _HOST.fullmatch(url.host) or not 0 < port_of(url) < 65536:
        raise provider.failure(
            f"{provider.address_setting} is not an address. Write it as https://HOST/PATH."
        )
    return url


def openai_root(provider: Provider, text: str) -> httpx.URL:
    """The base URL of a server with OpenAI's API, where an address without a path means `/v1`."""
    url = parse_url(provider, text)
    return url.copy_with(path="/v1") if url.path == "/" else url


def is_openai(url: httpx.URL) -> bool:
    """Whether it is one of OpenAI's own hosts, which include regional ones such as eu.api.openai.com."""
    return url.host.endswith(".openai.com")


def is_secure(url: httpx.URL) -> bool:
    return url.scheme in ("https", "wss")


def port_of(url: httpx.URL) -> int:
    return url.port or _PORTS[url.scheme]


@functools.cache
def tls_context() -> ssl.SSLContext:
    """Trusts SSL_CERT_FILE or SSL_CERT_DIR if one is set, and otherwise certifi's and the system's CAs.

    The first call takes tens of milliseconds, so make it on a thread.
    """
    context = httpx.create_ssl_context()
    if not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        context.load_default_certs()
    return context


def proxy_for(provider: Provider, url: httpx.URL) -> httpx.URL | None:
    """The proxy that the usual variables name for this address. This machine is always reached directly."""
    proxies = urllib.request.getproxies()
    named = proxies.get("https" if is_secure(url) else "http") or proxies.get("all")
    if not named or _is_direct(url, proxies.get("no", "")):
        return None
    if named.lower().startswith("socks"):
        raise provider.failure("a SOCKS proxy cannot be used. Set HTTPS_PROXY to an HTTP proxy.")
    try:
        return parse_url(provider, named if "://" in named else f"http://{named}")
    except Refused:
        raise provider.failure("the proxy variable is not an address. Check HTTPS_PROXY.") from None


def _is_direct(url: httpx.URL, no_proxy: str) -> bool:
    # urllib matches the names in NO_PROXY, but not ranges such as 10.0.0.0/8.
    for entry in ("127.0.0.0/8", "::1", *no_proxy.split(",")):
        with suppress(ValueError):
            if ipaddress.ip_address(url.host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return url.host == "localhost" or bool(urllib.request.proxy_bypass(f"{url.host}:{port_of(url)}"))


def unreachable(provider: Provider, url: httpx.URL, error: Exception) -> Refused:
    """The error for a connection that did not open."""
    place = f"{url.host}:{port_of(url)}"
    if isinstance(error, TimeoutError):
        return provider.failure(f"cannot connect to {place} within {provider.connect_timeout:g} s.")
    if isinstance(error, ConnectionResetError | EOFError):
        return provider.failure(f"{place} closed the connection at once.", Dropped)
    cause = str(error) or type(error).__name__
    if isinstance(error, OSError) and error.errno and not isinstance(error, ssl.SSLError | socket.gaierror):
        cause = os.strerror(error.errno)
    return provider.failure(
        f"cannot connect to {place}: {cause}. Check {provider.address_setting} and the network."
    )
