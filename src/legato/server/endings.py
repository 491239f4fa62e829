"""Reports the end of each conversation to `on_end` and the webhook, from the outbox in the database.

A report is removed only once it has been made, so a crash can repeat one, and cannot lose it.
"""

import asyncio
import base64
import contextlib
import hmac
import itertools
import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

from filelock import FileLock

from legato.aio import Tasks, until_first
from legato.chat.threads import call_user_function
from legato.config import Settings
from legato.conversation.records import UnknownConversation
from legato.conversation.service import ConversationService
from legato.conversation.storage.outbox import EndReport
from legato.conversation.storage.store import LEASE
from legato.errors import EngineFailed, Error, InvalidRequest
from legato.net.http import HttpClient
from legato.net.provider import Provider
from legato.protocol.conversation_routes import describe
from legato.protocol.messages import encode
from legato.protocol.parsing import WireMessage

log = logging.getLogger(__name__)

_POLL_SECONDS, _ABANDONED_EVERY = 1.0, 10
_AT_ONCE = 16
_WEBHOOK_SECONDS = 10.0
#: The wait doubles from a second to an hour, so the attempts span about three days.
_LONGEST_WAIT, _MOST_ATTEMPTS = 3600, 84
_CLOSE_SECONDS = 3.0
_SECRET_PREFIX = "whsec_"


class Webhook:
    """Signed as Standard Webhooks are, so that their libraries can verify it. Making one blocks."""

    def __init__(self, settings: Settings) -> None:
        self._url = (settings.conversation.webhook_url or "").strip()
        self._provider = Provider("webhook", address_setting="conversation.webhook_url")
        given = settings.conversation.webhook_secret
        secret = given.get_secret_value().strip() if given else _kept_secret(settings)
        self._key = secret.encode()
        if secret.startswith(_SECRET_PREFIX):
            try:
                self._key = base64.b64decode(secret.removeprefix(_SECRET_PREFIX), validate=True)
            except ValueError:
                raise InvalidRequest(
                    f"Bad setting conversation.webhook_secret: what follows {_SECRET_PREFIX} must be base64."
                ) from None

    async def send(self, report: EndReport, conversation: WireMessage) -> None:
        """Raises EngineFailed unless the answer is a 2xx."""
        ended_at = report.created_at.isoformat(timespec="seconds")
        body = encode({"type": "conversation.ended", "timestamp": ended_at, "data": conversation}).encode()
        now = str(int(time.time()))
        digest = hmac.digest(self._key, f"{report.id}.{now}.".encode() + body, "sha256")
        signature = f"v1,{base64.b64encode(digest).decode()}"
        headers = {"webhook-id": report.id, "webhook-timestamp": now, "webhook-signature": signature}
        # The client drops a last slash, and a server that wants one would answer with a redirect.
        path = "/" if self._url.partition("?")[0].endswith("/") else ""
        try:
            async with (
                contextlib.aclosing(HttpClient(self._provider, self._url, headers)) as http,
                asyncio.timeout(_WEBHOOK_SECONDS),
                http.post(path, content=body, headers={"Content-Type": "application/json"}),
            ):
                pass
        except TimeoutError:
            raise EngineFailed(f"webhook: no answer within {_WEBHOOK_SECONDS:g} s.") from None


def _kept_secret(settings: Settings) -> str:
    path = settings.data_dir / "webhook_secret"
    log.info("conversation.webhook_secret is not set, so webhooks are signed with the secret in %s", path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            path.touch(0o600)
            if not path.read_text().strip():
                path.write_text(_SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode())
            return path.read_text().strip()
    except OSError as error:
        raise InvalidRequest(
            f"Cannot keep {path}: {error.strerror}. Set conversation.webhook_secret."
        ) from None


class EndReporter:
    def __init__(
        self, service: ConversationService, webhook: Webhook | None, on_end: Callable[..., Any] | None
    ) -> None:
        self._service = service
        self._webhook = webhook
        self._on_end = on_end
        self._outbox = service.resources.store.outbox
        self._outbox.targets = [name for name, each in (("webhook", webhook), ("on_end", on_end)) if each]
        self._added = asyncio.Event()
        self._outbox.on_added = self._added.set
        self._reports = Tasks()
        self._busy = 0
        self._closing = False
        self._polling = asyncio.create_task(self._poll())

    async def aclose(self) -> None:
        """What has not been reported after a few seconds stays in the outbox."""
        self._closing = True
        self._added.set()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._polling
                await self._reports.join()
        await self._reports.aclose()

    async def _poll(self) -> None:
        idle = max(timedelta(seconds=self._service.resources.settings.conversation.idle_seconds), LEASE)
        for beat in itertools.count():
            is_last = self._closing
            self._added.clear()
            with contextlib.suppress(Error):  # The store has logged it.
                if beat % _ABANDONED_EVERY == 0:
                    await self._outbox.add_abandoned(idle)
                for report in await self._outbox.take(_AT_ONCE - self._busy, LEASE):
                    self._busy += 1
                    self._reports.start(self._handle(report))
            if is_last:
                return
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._added.wait(), _POLL_SECONDS)

    async def _handle(self, report: EndReport) -> None:
        try:
            await self._with_lease(report, self._report)
        except Error:
            pass  # The database failed, and the report falls due again when its lease runs out.
        finally:
            if self._busy == _AT_ONCE:
                self._added.set()
            self._busy -= 1

    async def _with_lease(
        self, report: EndReport, work: Callable[[EndReport], Awaitable[int | None]]
    ) -> None:
        wait = None

        async def attempt() -> None:
            nonlocal wait
            wait = await work(report)

        async def renew() -> None:
            while True:
                await asyncio.sleep(LEASE.total_seconds() / 3)
                with contextlib.suppress(Error):
                    await self._outbox.put_off(report, LEASE)

        await until_first(attempt(), renew())
        await (self._outbox.put_off(report, timedelta(seconds=wait)) if wait else self._outbox.remove(report))

    async def _report(self, report: EndReport) -> int | None:
        """Gives the seconds after which to try again, if it should be."""
        await self._service.resources.calls.until_done(report.conversation_id)
        try:
            record, entries = await self._service.read(report.conversation_id, report.owner)
        except UnknownConversation:
            return None
        demo = self._service.resources.chat.demo
        conversation = describe(replace(record, status=report.status), entries, demo=demo)
        if self._webhook and report.target == "webhook":
            try:
                await self._webhook.send(report, conversation)
            except Error as error:
                if report.attempts >= _MOST_ATTEMPTS:
                    log.error("Gave up the webhook %s after three days. %s", report.id, error.message)
                    return None
                wait: int = min(2 ** (report.attempts - 1), _LONGEST_WAIT)
                log.warning("The webhook %s is tried again in %d s. %s", report.id, wait, error.message)
                return wait
        elif self._on_end:
            try:
                await call_user_function(self._on_end, conversation)
            except Exception:
                log.exception("on_end failed")
        return None
