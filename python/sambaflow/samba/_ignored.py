"""Arguments of the vendor's API that mean nothing here."""

from typing import Any

from sambaflow.logging import samba_logger


def note_ignored(**given: object) -> None:
    """Warns once that each argument has no effect, unless its value is empty or false."""
    for name, value in given.items():
        if value:
            samba_logger.warning(f"{name} has no effect in OpenRDU", log_limit=1)


class IgnoredAttribute:
    """An attribute that apps assign, which warns that it has no effect."""

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, _owner: type) -> Any:
        return self if instance is None else vars(instance).get(self._name)

    def __set__(self, instance: object, value: object) -> None:
        note_ignored(**{self._name: True})
        vars(instance)[self._name] = value
