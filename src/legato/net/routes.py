"""How to reach a host: its address, the proxy in between, and whom to trust."""

import functools
import ipaddress
import os
import re
import socket
import ssl
import urllib.request

import httpx

from legato.net.provider import Dropped, Provider, Refused

_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_HOST = re.compile(r"[\w.:-]+")


def parse_url(provider: Provider, text: str) -> httpx.URL:
    """Raises EngineFailed without quoting the address, which may hold a password."""
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in _PORTS or not _HOST.fullmatch(url.host) or not 0 < port_of(url) < 65536:
        raise provider.failure(
            f"{provider.address_setting} is not an address. Write it as https://HOST/PATH."
        )
    return url


def is_secure(url: httpx.URL) -> bool:
    return url.scheme in ("https", "wss")


def port_of(url: httpx.URL) -> int:
    return url.port or _PORTS[url.scheme]


@functools.cache
def tls_context() -> ssl.SSLContext:
    """Takes tens of milliseconds the first time, so call it on a thread. Honours SSL_CERT_FILE."""
    return httpx.create_ssl_context()


def proxy_for(provider: Provider, url: httpx.URL) -> httpx.URL | None:
    """The proxy that the usual variables name for this address. This machine is always reached directly."""
    proxies = urllib.request.getproxies()
    named = proxies.get("https" if is_secure(url) else "http") or proxies.get("all")
    if not named or _is_local(url.host) or urllib.request.proxy_bypass(f"{url.host}:{port_of(url)}"):
        return None
    if named.lower().startswith("socks"):
        raise provider.failure("a SOCKS proxy cannot be used. Set HTTPS_PROXY to an HTTP proxy.")
    try:
        return parse_url(provider, named if "://" in named else f"http://{named}")
    except Refused:
        raise provider.failure("the proxy variable is not an address. Check HTTPS_PROXY.") from None


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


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
