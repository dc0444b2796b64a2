"""One JSON object per line on standard error, and never a key."""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Any

_KEY = re.compile(r"eyJ[\w-]{8,}(?:\.[\w-]*){0,2}")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": record.getMessage().strip(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        # We log no header, query or body, but a library's exception might quote one.
        return _KEY.sub("[key]", json.dumps(line))


CONFIG: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": f"{__name__}.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"idledger": {"level": "INFO"}, "uvicorn.error": {"level": "INFO"}},
}
