"""Who may use the server: keys, tokens, origins and hosts. Decisions only; `guard` applies them."""

import hashlib
import hmac
import ipaddress
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from starlette.requests import HTTPConnection

from legato.config import Settings
from legato.errors import InvalidRequest, Unauthorized
from legato.server.refusals import Forbidden, TooManyStreams

#: Where the guard leaves the `Caller` in a request's scope.
CALLER = "legato.caller"

_LOCAL_HOST = r"((?:[a-z0-9-]+\.)*localhost\.?|127(?:\.\d{1,3}){3}|\[::1\])(:\d+)?"
LOCAL_ORIGIN = rf"https?://{_LOCAL_HOST}"
_TOKEN = re.compile(r"([0-9a-f]{16})\.([0-9]{1,12})\.([0-9a-f]{40})")
_KEYLESS_FIX = "Set api_keys, or pass --allow-keyless (server.allow_keyless) to serve anyone."


@dataclass(frozen=True, slots=True)
class Caller:
    #: A stable name for the key that does not reveal it. Empty on a server without keys.
    owner: str = ""
    #: The caller holds a browser's token, and not the key itself.
    by_token: bool = False


def _digest(key: bytes, purpose: str) -> str:
    return hmac.new(key, purpose.encode(), hashlib.sha256).hexdigest()


def _owner_of(key: bytes) -> str:
    return _digest(key, "legato owner")[:16]


def _signature(key: bytes, expiry: int) -> str:
    return _digest(key, f"legato token {expiry}")[:40]


def _is_loopback(address: str) -> bool | None:
    """None for what is not an IP address."""
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return None
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def check_exposure(settings: Settings) -> None:
    """Refuse to listen beyond loopback without a key, unless the settings say that this is meant."""
    server = settings.server
    if server.allow_keyless or server.host.lower() == "localhost" or _is_loopback(server.host):
        return
    if not settings.api_keys:
        raise InvalidRequest(
            f"Listening on {server.host!r} would let anyone in without a key. {_KEYLESS_FIX}"
        )
    if server.wyoming_port is not None:
        raise InvalidRequest(
            f"Wyoming has no keys, so anyone who can reach {server.host!r} could use its port. "
            "Pass --allow-keyless (server.allow_keyless) if that is meant."
        )


class AccessPolicy:
    def __init__(self, settings: Settings) -> None:
        self._server = settings.server
        self._hosts = {host.lower() for host in settings.server.allowed_hosts}
        keys = [key.get_secret_value().strip().encode() for key in settings.api_keys]
        if not all(keys):
            raise InvalidRequest("Bad setting api_keys: a key is empty. Remove it, or give it a value.")
        self._keys = {_owner_of(key): key for key in keys}
        self._stream_limit = settings.limits.streams_per_key
        self._streams: Counter[str] = Counter()

    def check_host(self, host: str, local_address: str) -> None:
        """Without keys, checking `Host` is the only defence against DNS rebinding."""
        loopback = _is_loopback(local_address)
        if self._keys or self._server.allow_keyless or loopback is None:
            return
        if not loopback:
            raise Forbidden(f"This server has no keys, so it answers only on loopback. {_KEYLESS_FIX}")
        host = host.lower()
        names = {"*", host, re.sub(r":\d+$", "", host)}
        # Every browser sends a name. Some health checks do not.
        if host and not re.fullmatch(_LOCAL_HOST, host) and self._hosts.isdisjoint(names):
            raise Forbidden(f"This server is not known as {host[:100]!r}. Add it to server.allowed_hosts.")

    def check_origin(self, origin: str | None, host: str) -> None:
        """Browsers let any page open a socket or post a form, and leave it to the server to refuse."""
        allowed = self._server.allowed_origins
        if origin is None or origin in allowed or "*" in allowed or re.fullmatch(LOCAL_ORIGIN, origin):
            return
        if origin.lower() not in (f"http://{host.lower()}", f"https://{host.lower()}"):
            raise Forbidden(f"Pages at {origin[:100]!r} may not call. Add it to server.allowed_origins.")

    def identify(self, credential: str | None, now: float) -> Caller:
        """Who holds this key or token. `now` is Unix time, which replicas share."""
        if not self._keys:
            return Caller()
        if not credential:
            raise Unauthorized('This server needs a key. Send "Authorization: Bearer KEY".')
        given = credential.encode("latin-1", "replace")
        if hmac.compare_digest(self._keys.get(owner := _owner_of(given), b""), given):
            return Caller(owner)
        token = _TOKEN.fullmatch(credential)
        key = self._keys.get(token[1]) if token else None
        if not token or not key or not hmac.compare_digest(token[3], _signature(key, int(token[2]))):
            raise Unauthorized("The key or token is wrong. Use one of the server's api_keys.")
        if now > int(token[2]):
            raise Unauthorized("The token has expired. Get another from POST /v1/tokens.")
        return Caller(token[1], by_token=True)

    def issue_token(self, owner: str, now: float) -> str:
        """A token is signed with its key and stored nowhere, so it works wherever that key does."""
        expiry = round(now) + self._server.token_seconds
        return f"{owner or '0' * 16}.{expiry}.{_signature(self._keys.get(owner, b''), expiry)}"

    def owner(self, connection: HTTPConnection) -> str:
        caller: Caller = connection.scope[CALLER]
        return caller.owner

    @contextmanager
    def stream_slot(self, owner: str) -> Iterator[None]:
        if self._streams[owner] >= self._stream_limit:
            raise TooManyStreams(
                f"This key has {self._stream_limit} streams open. End one, or raise limits.streams_per_key.",
                retry_after=1,
            )
        self._streams[owner] += 1
        try:
            yield
        finally:
            self._streams[owner] -= 1
