"""Messages, with the vendor's prefixes."""

import collections
import logging
import sys

LEVELS = ("debug", "info", "warning", "error", "critical")

_PREFIXES = {logging.DEBUG: "[debug ]", logging.INFO: "[info ]", logging.WARNING: "[warning Samba]"}


class SambaLogger:
    """Writes to standard error. With `log_limit=N`, a message appears at most N times."""

    def __init__(self) -> None:
        self._level = logging.INFO
        self._counts: collections.Counter[str] = collections.Counter()
        self.transcript: list[str] | None = None
        """While this is a list, it collects the lines of every level."""

    def set_level(self, name: str) -> None:
        """Hides what is less severe than `debug`, `info`, `warning`, `error` or `critical`."""
        self._level = logging.getLevelNamesMapping()[name.upper()]

    def log(
        self, level: int, message: object, *args: object, log_limit: int = 0, prefix: str = ""
    ) -> None:
        text = str(message) % args if args else str(message)
        if log_limit > 0:
            self._counts[text] += 1
            if self._counts[text] > log_limit:
                return
        line = f"{prefix or _PREFIXES.get(level, '[error ]')} {text}"
        if self.transcript is not None:
            self.transcript.append(line)
        if level >= self._level:
            print(line, file=sys.stderr, flush=True)

    def debug(self, message: object, *args: object, log_limit: int = 0) -> None:
        self.log(logging.DEBUG, message, *args, log_limit=log_limit)

    def info(self, message: object, *args: object, log_limit: int = 0) -> None:
        self.log(logging.INFO, message, *args, log_limit=log_limit)

    def warning(self, message: object, *args: object, log_limit: int = 0) -> None:
        self.log(logging.WARNING, message, *args, log_limit=log_limit)

    def error(self, message: object, *args: object, log_limit: int = 0) -> None:
        self.log(logging.ERROR, message, *args, log_limit=log_limit)


samba_logger = SambaLogger()


class _RuntimeMessages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        samba_logger.log(record.levelno, record.getMessage())


logging.getLogger("openrdu").addHandler(_RuntimeMessages())
logging.getLogger("openrdu").propagate = False
