"""One worker process: the engine behind uvicorn, tuned for many small posts."""

import gc
import logging
import socket
import sys
from pathlib import Path
from types import FrameType

import uvicorn
from threadpoolctl import threadpool_limits

from model.errors import ForeviewError
from service import limits
from service.app import create_app
from service.connections import HttpConnection
from service.engine import Engine
from service.process import reuse_freed_memory
from service.settings import Settings
from service.telemetry.logs import set_up_logging

log = logging.getLogger("foreview.server")


class _Server(uvicorn.Server):
    """uvicorn's server, which also logs its address and tells the engine when it is stopping."""

    def __init__(self, config: uvicorn.Config, engine: Engine) -> None:
        super().__init__(config)
        self._engine = engine

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # Start-up's objects never die, so the collector can skip them. Posts in flight are freed
        # without it, so it runs only once far more objects have piled up than those hold.
        gc.freeze()
        gc.set_threshold(5000, 1, 200)
        for listener in sockets or []:
            host, port = listener.getsockname()[:2]
            log.info("listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Readiness drops at once. A requested stop is a success, so it is not raised again."""
        self._engine.draining = self.should_exit = True


def run_worker(settings: Settings, listener: socket.socket, demo_folder: Path) -> None:
    set_up_logging()
    # Matrices here are too small to share out, and idle threads would spin.
    threadpool_limits(1)
    # Background threads hand the interpreter back soon, since a batch needs it several times.
    sys.setswitchinterval(0.0002)
    reuse_freed_memory(24)
    engine = Engine(settings, demo_folder)
    log.info("storing in %s", engine.database.name)
    config = uvicorn.Config(
        create_app(engine),
        http=HttpConnection,
        ws="websockets-sansio",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        backlog=4096,
        timeout_keep_alive=limits.IDLE_S,
        timeout_lame_duck=settings.drain_s,
        timeout_graceful_shutdown=5,
        # Up to twice the limit gets an error that names it; more closes the socket.
        ws_max_size=2 * limits.BODY_BYTES,
        ws_per_message_deflate=False,
    )
    _Server(config, engine).run([listener])
    if unsaved := engine.writer.unsaved:
        raise ForeviewError(f"{unsaved:,} looks could not be saved to {engine.database.name}")
    engine.database.close()
