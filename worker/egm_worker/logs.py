"""One JSON object to a line, for every part. An event has a fixed name, and then its fields."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from egm_worker.timestamps import timestamp

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
key_name: ContextVar[str | None] = ContextVar("key_name", default=None)

_USUAL = vars(logging.makeLogRecord({})).keys() | {"message", "asctime"}


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, Any] = {
            "time": timestamp(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": record.getMessage(),
        }
        if request := request_id.get():
            entry["request"] = request
        if name := key_name.get():
            entry["key"] = name
        if record.name.startswith("egm"):
            entry |= {name: value for name, value in vars(record).items() if name not in _USUAL}
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own message may quote a user's table.
            frames = traceback.extract_tb(error.__traceback__)
            entry["error"] = type(error).__name__
            entry["frames"] = [f"{f.filename}:{f.lineno} {f.name}" for f in frames]
        return json.dumps(entry, default=str)


def configure_logging(**_: Any) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("egm").setLevel(logging.INFO)
    logging.captureWarnings(True)
