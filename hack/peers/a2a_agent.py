"""An agent made with the official A2A SDK, which shouts back what it is told. Usage: a2a_agent.py PORT

/rpc, /rest and /old each have a card that offers one protocol. A few messages make it act otherwise.
"""

import asyncio
import sys

import uvicorn
from a2a.compat.v0_3.conversions import to_compat_agent_card
from a2a.helpers import new_data_part, new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route

PORT = int(sys.argv[1])
# Each message that it got, and `cancel` for each task that was cancelled.
heard: list[str] = []


class Shouter(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message
        text = context.get_user_input()
        heard.append(text)
        if text == "no task":
            await event_queue.enqueue_event(new_text_message("AT ONCE"))
            return
        task = context.current_task
        if not task:
            task = new_task_from_user_message(context.message)
            await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.start_work()
        match text:
            case "fail":
                await updater.failed(updater.new_agent_message([new_text_part("out of breath")]))
            case "ask":
                await updater.requires_input(updater.new_agent_message([new_text_part("How loud?")]))
            case "data":
                await updater.add_artifact([part for part in context.message.parts if part.HasField("data")])
                await updater.add_artifact([new_data_part({"loud": True})])
                await updater.complete()
            case "hold":
                await asyncio.Event().wait()
            case _:
                await updater.add_artifact([new_text_part(text.upper())])
                await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        heard.append("cancel")
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def card(path: str, binding: str, version: str) -> AgentCard:
    url = f"http://127.0.0.1:{PORT}{path}"
    return AgentCard(
        name="shouter",
        description="Shouts",
        version="1",
        capabilities=AgentCapabilities(),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="shout", name="shout", description="Shouts", tags=["test"])],
        supported_interfaces=[AgentInterface(url=url, protocol_binding=binding, protocol_version=version)],
    )


async def old_card(_: Request) -> JSONResponse:
    return JSONResponse(to_compat_agent_card(card("/old/a2a", "JSONRPC", "0.3")).model_dump(exclude_none=True))


async def show_heard(_: Request) -> JSONResponse:
    return JSONResponse(heard)


rpc, rest = card("/rpc/a2a", "JSONRPC", "1.0"), card("/rest/a2a", "HTTP+JSON", "1.0")
handler = DefaultRequestHandler(agent_executor=Shouter(), task_store=InMemoryTaskStore(), agent_card=rpc)
old_routes = create_jsonrpc_routes(handler, "/a2a", enable_v0_3_compat=True)
routes = [
    Mount("/rpc", routes=[*create_agent_card_routes(rpc), *create_jsonrpc_routes(handler, "/a2a")]),
    Mount("/rest", routes=[*create_agent_card_routes(rest), *create_rest_routes(handler, path_prefix="/a2a")]),
    Mount("/old", routes=[Route("/.well-known/agent.json", old_card), *old_routes]),
    Route("/heard", show_heard),
]
uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=PORT, log_level="warning")
