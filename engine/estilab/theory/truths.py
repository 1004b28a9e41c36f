"""The true value of each target in each cell."""

from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.functions import Function, apply, arguments, is_foreign
from estilab.models import Model
from estilab.programs import Cells, Design, Values, for_each
from estilab.programs.binding import salt_of
from estilab.programs.randomness import seeded
from estilab.programs.tabulated import TargetTable

_WORDS = 1 << 23  # a simulated truth is repeated until it has used so many random words,
_CALLS = (16, 100_000)  # within these numbers of calls. No timing enters, so it is reproducible.


def over_cells(model: Model, function: Function, values: Values, count: int, seeds: bool = False) -> Any:
    """A plain function of the parameters: an array with a first axis of cells, or a list by cell.

    With `seeds`, any generators that it draws from start alike in each cell.
    """
    named = {name: values[name] for name in arguments(function) if name in values}
    with np.errstate(all="ignore"):
        if model.vectorised:
            return _stacked(function(**named), count)
        try:
            if not (seeds and is_foreign(function)):
                return for_each(function, named, count)
            with seeded(function) as restart:
                return for_each(lambda **cell: restart(0) or function(**cell), named, count)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"{function.__name__} of {model.name!r} raised {type(error).__name__}: {error}") from error


def _stacked(result: object, count: int) -> np.ndarray:
    if isinstance(result, list):
        return np.stack([_stacked(item, count) for item in result], axis=1)
    return np.broadcast_to(np.asarray(result, float), count)


def _simulated(function: Function, seed: int, **cell: object) -> tuple[np.ndarray, np.ndarray]:
    name = repr((seed, function.__name__, {key: np.asarray(value).tolist() for key, value in cell.items()}))
    bits = np.random.SFC64(salt_of(name) % 2**64)
    given, draws = {**cell, "rng": np.random.Generator(bits)}, list[Any]()
    with seeded(function) as restart:
        restart(salt_of(name) % 2**64)
        while len(draws) < _CALLS[0] or (len(draws) < _CALLS[1] and bits.state["state"]["state"][3] < _WORDS):
            draws += [apply(function, given) for _ in range(max(len(draws) // 4, 1))]
    return np.mean(draws, axis=0), np.std(draws, axis=0, ddof=1) / np.sqrt(len(draws))


def truth(model: Model, name: str, values: Values, count: int, seed: int) -> tuple[Any, Any]:
    """A fixed target's truths and their Monte Carlo errors (None where they are exact)."""
    function = model.targets[name].truth if name in model.targets else None
    if function is None:
        return values[name], None
    for argument, declared in arguments(function).items():
        if argument not in (*values, "rng") and declared.default is declared.empty:
            raise InputError(f"target {name!r} takes {argument!r}, which is not a parameter of {model.name!r}")
    if "rng" not in arguments(function):
        return over_cells(model, function, values, count, seeds=True), None
    named = {key: values[key] for key in arguments(function) if key in values}
    try:
        pairs = for_each(lambda **cell: _simulated(function, seed, **cell), named, count)
    except (Exception, SystemExit) as error:
        raise InputError(f"target {name!r} raised {type(error).__name__}: {error}") from error
    return [mean for mean, _ in pairs], [error for _, error in pairs]


def at_points(design: Design, cells: Cells, owners: np.ndarray, points: np.ndarray, calls: float = 0) -> np.ndarray:
    """Points × the targets' components. It is NaN for a target that is neither varied nor a plain function."""
    columns, places = [], design.places(design.varied)
    for name in design.targets:
        function = design.model.targets[name].truth if name in design.model.targets else None
        if function and "rng" not in arguments(function):
            columns.append(TargetTable(design, name, cells, calls)(owners, points))
        else:
            columns.append(
                points[:, places[name]] if name in places else np.full((len(points), design.size(name)), np.nan)
            )
    return np.hstack(columns)
