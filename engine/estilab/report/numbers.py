"""Numbers with the digits that their Monte Carlo errors support."""

import json
from collections.abc import Mapping
from math import floor, isfinite, log10


def _at_place(value: float, place: int) -> str:
    """Rounded to the digit of 10**place."""
    value = round(value, -place) + 0.0
    size = floor(log10(abs(value))) if value else place
    if (place < -9 and size < -4) or (place > 0 and size > 5):
        return f"{value:.{max(size - place, 0)}e}" if value else f"0e{place:+03d}"
    return f"{value:.{max(-place, 0)}f}"


def _place(mcse: float) -> int:
    """The MCSE's first digit, or its second where the first is 1."""
    return floor(log10(mcse / 2))


def rounded(value: float, mcse: float = 0.0, digits: int = 4) -> str:
    """With no MCSE to go by, it has `digits` significant digits."""
    if not isfinite(value):
        return "" if value != value else str(value)
    if not (isfinite(mcse) and mcse > 1e-12 * abs(value)):
        return f"{value:.{digits}g}"
    return _at_place(value, _place(mcse))


def with_mcse(value: float, mcse: float) -> str:
    if not (isfinite(value) and isfinite(mcse)):
        return rounded(value)
    return f"{rounded(value, mcse)} ({_at_place(mcse, _place(mcse)) if mcse > 1e-12 * abs(value) else 0})"


def as_typed(value: object) -> str:
    """A parameter's value, as a person would type it."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, float):
        return "" if value != value else f"{value:.0f}" if abs(value) < 1e16 and value % 1 == 0 else f"{value:.12g}"
    return json.dumps(value.tolist() if hasattr(value, "tolist") else value, default=repr)


def series_name(label: str, options: Mapping[str, object]) -> str:
    """An estimator with the values of its swept options."""
    given = [f"{name} = {as_typed(value)}" for name, value in options.items() if as_typed(value)]
    return f"{label} ({', '.join(given)})" if given else label


def shortened(text: str, most: int = 60) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
