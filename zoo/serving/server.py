"""Runs both servers and the watcher until SIGTERM or Ctrl-C, and then answers what has arrived."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import Callable

from aiohttp import web

from zoo.core.errors import InputError
from zoo.core.settings import Json
from zoo.serving.rest import rest_app
from zoo.serving.rpc import rpc_server
from zoo.serving.service import Service
from zoo.serving.settings import ServeSettings

log = logging.getLogger(__name__)
_GRACE_SECONDS = 5


def serve(settings: ServeSettings, on_ready: Callable[[Json], None]) -> None:
    asyncio.run(_serve(Service(settings), settings, on_ready))


async def _serve(
    service: Service, settings: ServeSettings, on_ready: Callable[[Json], None]
) -> None:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    rpc, stopping = rpc_server(service), asyncio.Event()
    rest = web.AppRunner(rest_app(service), access_log=None, shutdown_timeout=_GRACE_SECONDS)
    await rest.setup()
    try:
        port = rpc.add_insecure_port(f"{host}:{settings.port}")
        await web.TCPSite(rest, settings.host, settings.rest_api_port).start()
    except (OSError, RuntimeError, OverflowError):
        rpc.stop(None)
        await rest.cleanup()
        raise InputError(
            f"cannot listen on {host}, ports {settings.port} and {settings.rest_api_port}; "
            "is one in use? See --port and --rest_api_port"
        ) from None
    rpc.start()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    url = f"http://{host}:{rest.addresses[0][1]}/v1/models/{service.name}"
    on_ready({"name": service.name, "grpc": f"{host}:{port}", "rest": url})
    while not stopping.is_set():
        try:
            for watcher in service.watchers:
                await asyncio.to_thread(watcher.poll)
            await asyncio.to_thread(service.unseen.count_if_due)
        except Exception:  # No update is worth the model that is being served.
            log.exception("error: looking for updates failed")
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(stopping.wait(), settings.poll_seconds)
    await asyncio.gather(asyncio.to_thread(rpc.stop(_GRACE_SECONDS).wait), rest.cleanup())
