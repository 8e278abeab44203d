"""Logs as one JSON object a line; as plain lines where a person is watching."""

import logging
import sys
from datetime import UTC, datetime

import orjson


class _JsonFormatter(logging.Formatter):
    """One JSON object for each record."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return orjson.dumps(entry).decode()


def _is_news(record: logging.LogRecord) -> bool:
    """False for what uvicorn logs of ordinary clients: an offer of HTTP/2, or leaving mid-reply."""
    error = record.exc_info[1] if record.exc_info else ""
    return record.msg != "Unsupported upgrade request." and "handler is closed" not in str(error)


def set_up_logging() -> None:
    handler = logging.StreamHandler()
    plain = logging.Formatter("%(levelname)s: %(message)s")
    handler.setFormatter(plain if sys.stderr.isatty() else _JsonFormatter())
    # Below warnings, uvicorn logs every WebSocket's path, which holds a session id.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("foreview").setLevel(logging.INFO)
    logging.getLogger("uvicorn.error").addFilter(_is_news)
    logging.captureWarnings(True)
