"""A worker's log: a JSON object a line on standard error, or text."""

import json
import logging

from rubricstream.rows import iso_time
from rubricstream.settings import Settings


class _JsonLines(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": iso_time(record.created),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info and record.exc_info[0]:
            entry["error"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class _NoRepeats(logging.Filter):
    """While a broker is away, its clients say so ten times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith(("aiokafka", "faust", "mode")):
            return True
        line = (record.pathname, record.lineno)
        if record.created - self._said_at.get(line, 0) < 30:
            return False
        self._said_at[line] = record.created
        return True


def start_logging(settings: Settings, service: str) -> None:
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
    handler.setFormatter(_JsonLines(service) if settings.log_format == "json" else text)
    handler.addFilter(_NoRepeats())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("rubricstream", f"rubricstream_{service}"):
        logging.getLogger(package).setLevel(logging.INFO)
