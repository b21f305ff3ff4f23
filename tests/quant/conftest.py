from support.commands import cli  # noqa: F401
