"""A replayed trial, for people and as JSON."""

import json
import textwrap
from typing import Any

import numpy as np

from estilab.programs.design import STATISTIC
from estilab.runner.replay import Replay
from estilab.study.grid import describe


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if hasattr(value, "to_dict"):
        value = value.to_dict("list") if hasattr(value, "columns") else value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        value = {"real": value.real, "imag": value.imag} if np.iscomplexobj(value) else value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None if value != value else str(value)
    return value if isinstance(value, str | int | float | None) else repr(value)


def as_json(replay: Replay, trace: bool) -> str:
    answers = []
    for answer in replay.answers:
        entry = {"estimator": answer.label, "options": answer.options, "failure": answer.failure or None}
        entry |= {"estimates": {name: vars(estimate) for name, estimate in answer.estimates.items()}}
        entry |= {"traceback": answer.traceback or None}
        if trace and answer.path is not None:
            entry["trace"] = [{"log_likelihood": row[0], "point": row[1:]} for row in answer.path]  # type: ignore[assignment]
        answers.append(entry)
    return json.dumps(_plain(vars(replay) | {"answers": answers}))


def _numbers(value: Any) -> str:
    return np.array2string(np.asarray(value), precision=10, separator=", ", threshold=200, max_line_width=100)


def as_text(replay: Replay, trace: bool) -> str:
    data = replay.data
    parts = data if isinstance(data, dict) else data._asdict() if hasattr(data, "_asdict") else {"x": data}
    lines = [f"trial {replay.trial} at {describe(replay.cell)}", ""]
    lines.append('statistic (for the data, set sampling = "observations")' if replay.route == STATISTIC else "data")
    for name, part in parts.items():
        lines.append(textwrap.indent(f"{name} = {_numbers(part) if isinstance(part, np.ndarray) else part}", "  "))
    lines += ["", f"truth: {describe(replay.truth)}"]
    for answer in replay.answers:
        lines += ["", answer.name + f" failed: {answer.failure}" * bool(answer.failure)]
        lines += [textwrap.indent(answer.traceback, "  ")] * bool(answer.traceback)
        for target, estimate in answer.estimates.items():
            fields = {
                name: getattr(estimate, name) for name in ("value", "se", "lower", "upper", "p_value", "iterations")
            }
            given = [
                f"{name} {_numbers(value).rstrip('.')}" for name, value in fields.items() if not np.isnan(value).all()
            ]
            lines += [f"  {target}: {', '.join(given)}"] * bool(given)
        if trace and answer.path is not None:
            lines.append("  step  log-likelihood      point")
            lines += [
                f"  {i:4}  {row[0]:<18.12g}  {' '.join(f'{x:.8g}' for x in row[1:])}"
                for i, row in enumerate(answer.path)
            ]
    return "\n".join(lines)
