"""Numbers and names as people read them, in a terminal or in a report."""


def printable(text: str) -> str:
    """Control characters in a name could drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def shortened(text: str, most: int) -> str:
    """Printable, and without its middle if it is long: names differ most at their ends."""
    if len(text) > most:
        head = most // 3
        text = f"{text[:head]}…{text[head + 1 - most :]}"
    return printable(text)


def size_text(count: int) -> str:
    for unit, scale in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} B"


def share_text(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def time_text(seconds: float) -> str:
    for unit, scale in ("s", 1), ("ms", 1e-3):
        if seconds >= 0.9995 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def error_text(error: float) -> str:
    return f"{error:.1e}" if 0 < error < 0.01 else f"{error:.2g}"
