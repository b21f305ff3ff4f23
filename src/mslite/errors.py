"""The errors that a user can cause."""

from collections.abc import Iterable


class Error(Exception):
    """Bad input or usage. The message says what is wrong, where, and what to do."""

    def __init__(self, cause: str, remedy: str | None = None) -> None:
        super().__init__(f"{cause}\nTo fix: {remedy}" if remedy else cause)


class CheckError(Error):
    """A model does not give the answers that it should."""


class NoCheckError(Error):
    """A model holds nothing to check it by."""


def unknown_input(name: str, known: Iterable[str]) -> Error:
    return Error(f"the model has no input '{name}'", f"name one of {quoted(known)}")


def quoted(names: Iterable[object]) -> str:
    return ", ".join(f"'{name}'" for name in names) or "none"
