"""The routes of conversations."""

from collections.abc import Callable

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response
from starlette.websockets import WebSocket

from legato.config import Settings
from legato.conversation.personas import all_personas
from legato.conversation.records import UnknownConversation
from legato.conversation.service import ConversationService
from legato.protocol.conversation import LiveProtocol, describe, read_new_conversation
from legato.protocol.interview import InterviewProtocol
from legato.protocol.messages import encode
from legato.protocol.parsing import WireMessage
from legato.server.access.policy import AccessPolicy
from legato.server.refusals import error_response
from legato.server.routes.conversation_sockets import ConversationSocket
from legato.server.transport.sockets import guarded_socket


def _json(body: WireMessage) -> Response:
    # No proxy may cache what users said.
    return Response(encode(body), headers={"Cache-Control": "no-store"}, media_type="application/json")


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
        service = get_service()
        record = await service.create(access.owner(request), *read_new_conversation(await request.body()))
        return _json(describe(record, [], demo=service.resources.chat.demo))

    @router.api_route("/v1/conversations/{id}", methods=["GET", "DELETE"])
    async def read_or_delete(request: Request, id: str) -> Response:
        service, owner = get_service(), access.owner(request)
        try:
            if request.method == "GET":
                return _json(describe(*await service.read(id, owner), demo=service.resources.chat.demo))
            await service.delete(id, owner)
        except UnknownConversation as error:
            return error_response(error, 404)
        return _json({"id": id, "deleted": True})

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
