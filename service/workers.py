"""Opening the port, and running one worker on it or several."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from model.errors import ForeviewError
from service.process import allow_many_sockets
from service.settings import Settings
from service.telemetry.logs import set_up_logging

log = logging.getLogger("foreview.server")


def serve(settings: Settings) -> None:
    from service.storage.migration import open_database

    allow_many_sockets()
    set_up_logging()
    with tempfile.TemporaryDirectory(prefix="foreview-") as name:
        folder = Path(name)  # for the live page's database, and for workers' metrics
        with _bind(settings.host, settings.port, shared=False) as listener:
            if settings.workers == 1:
                from service.server import run_worker

                return run_worker(settings, listener, folder)
            # Having bound it alone shows that no other service would share the port with us.
            port = listener.getsockname()[1]
        # Here, since a migration may take longer than workers would wait for each other.
        for place in (settings.storage, folder):
            open_database(place).close()
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = name
        return _supervise(settings, port, folder)


def _bind(host: str, port: int, shared: bool) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if shared:  # with a socket each, the kernel spreads connections evenly
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    if sys.platform == "linux":  # stale replies must not pile up in the kernel for a slow reader
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 16_384)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise ForeviewError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    return listener


def _supervise(settings: Settings, port: int, folder: Path) -> None:
    """Replaces a worker that is killed. One that fails by itself would again, so all stop."""
    from prometheus_client.multiprocess import mark_process_dead

    stopping = failed = False

    def start() -> BaseProcess:
        context = multiprocessing.get_context("spawn")
        worker = context.Process(target=_work, args=(settings, port, folder))
        worker.start()
        return worker

    def stop(*_: object) -> None:
        nonlocal stopping
        stopping = True
        for worker in workers:
            worker.terminate()

    workers = [start() for _ in range(settings.workers)]
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, stop)
    while workers:
        ended = wait([worker.sentinel for worker in workers])
        for worker in [worker for worker in workers if worker.sentinel in ended]:
            worker.join()
            workers.remove(worker)
            mark_process_dead(worker.pid)
            if (worker.exitcode or 0) > 0:
                failed = True
                stop()
            elif not stopping:
                log.error("worker %d was stopped from outside; starting another", worker.pid)
                workers.append(start())
    if failed:
        raise ForeviewError("a worker failed; the log has the cause")


def _work(settings: Settings, port: int, folder: Path) -> None:
    from service.server import run_worker

    threading.Thread(target=_stop_when_orphaned, daemon=True).start()
    try:
        run_worker(settings, _bind(settings.host, port, shared=True), folder)
    except ForeviewError as error:
        log.error("%s", error)
        sys.exit(1)


def _stop_when_orphaned() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
