"""The routes of conversations."""

from collections.abc import Callable
from dataclasses import replace

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response
from starlette.websockets import WebSocket

from legato.config import Settings
from legato.conversation.personas import all_personas
from legato.conversation.service import ConversationService
from legato.protocol.conversation import LiveProtocol
from legato.protocol.conversation_routes import describe, page, read_new_conversation, read_page, transcript
from legato.protocol.interview import InterviewProtocol
from legato.protocol.messages import encode
from legato.protocol.parsing import WireMessage
from legato.server.access.policy import AccessPolicy
from legato.server.refusals import Forbidden
from legato.server.routes.conversation_sockets import ConversationSocket
from legato.server.transport.sockets import guarded_socket

_USE_A_KEY = "Make the conversation with a key, and give the browser a token for it."
# No proxy may cache what users said, and no browser may take it for a page.
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def _json(body: WireMessage) -> Response:
    return Response(encode(body), headers=_PRIVATE, media_type="application/json")


def conversation_routes(
    settings: Settings, access: AccessPolicy, get_service: Callable[[], ConversationService]
) -> APIRouter:
    """`get_service` raises legato.Error if there can be no conversations."""
    router = APIRouter()
    personas = {"personas": [{"id": name} for name in all_personas(settings)]}

    @router.get("/v1/personas")
    async def list_personas() -> Response:
        return _json(personas)

    @router.post("/v1/conversations")
    async def create(request: Request) -> Response:
        service, caller = get_service(), access.caller(request)
        new = read_new_conversation(await request.body())
        if caller.by_token and new.metadata is not None:
            raise Forbidden(f'A token cannot set "metadata". {_USE_A_KEY}', param="metadata")
        if caller.by_token and new.changes.system is not None:
            if service.server_tools(service.persona_name(new)):
                raise Forbidden(
                    f'A token cannot replace the "system" of a persona that has tools. {_USE_A_KEY}',
                    param="system",
                )
            # Nor may it gain the tools that the server is given later.
            new = replace(new, changes=new.changes.model_copy(update={"tools": []}))
        return _json(describe(await service.create(caller.owner, new), [], demo=service.resources.chat.demo))

    @router.get("/v1/conversations")
    async def list_newest(request: Request) -> Response:
        access.check_listing(request)
        limit, after = read_page(request.query_params)
        return _json(page(await get_service().newest(access.owner(request), limit + 1, after), limit))

    @router.api_route("/v1/conversations/{id}", methods=["GET", "DELETE"])
    async def read_or_delete(request: Request, id: str) -> Response:
        service, owner = get_service(), access.owner(request)
        if request.method == "GET":
            return _json(describe(*await service.read(id, owner), demo=service.resources.chat.demo))
        await service.delete(id, owner)
        return _json({"id": id, "deleted": True})

    @router.get("/v1/conversations/{id}/transcript")
    async def read_transcript(request: Request, id: str) -> Response:
        text = transcript(*await get_service().read(id, access.owner(request)))
        return Response(text, headers=_PRIVATE, media_type="text/markdown")

    @router.websocket("/v1/conversations/{id}/live")
    async def live(websocket: WebSocket, id: str) -> None:
        async with guarded_socket(websocket, settings.limits) as socket:
            protocol = LiveProtocol(websocket.query_params)
            await ConversationSocket(socket, protocol).run(get_service, id, access.owner(websocket), access)

    @router.websocket("/ws/voice-interview/{id}")
    async def interview(websocket: WebSocket, id: str) -> None:
        async with guarded_socket(websocket, settings.limits) as socket:
            protocol = InterviewProtocol(settings.conversation.interview)
            await ConversationSocket(socket, protocol).run(get_service, id, access.owner(websocket), access)
            # After `end_interview` it is the client that closes the socket.
            while await socket.receive() is not None:
                pass

    return router
