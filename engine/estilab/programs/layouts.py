"""A cell's law as the `Layout` that kernels read."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from estilab.compiler import Record, address
from estilab.compiler.memory import array_at
from estilab.laws.densities import is_pooled
from estilab.laws.law import EACH, Law, PartForm, code_of, numbers_of
from estilab.laws.layout import Layout, Part, Work

Kernels = Sequence[dict[str, int]]  # for each part, its kernels' addresses


class _Holding(np.ndarray):
    """Records, with the arrays that they point to."""

    held: list[np.ndarray]


def records(kind: type[Record], *rows: Mapping[str, object]) -> np.ndarray:
    """A field that a row leaves out is 0, and an array stands for its address."""
    names = kind.dtype.names or ()
    fields = [[row.get(name, 0) for name in names] for row in rows]
    made = np.array([tuple(address(x) if isinstance(x, np.ndarray) else x for x in row) for row in fields], kind.dtype)
    holding = made.view(_Holding)
    holding.held = [x for row in fields for x in row if isinstance(x, np.ndarray)]
    return holding


def integers(numbers: ArrayLike) -> np.ndarray:
    return np.array(numbers, np.int64)


def _part(law: Law, form: PartForm, start: int, places: Sequence[int], stretches: bool) -> dict[str, object]:
    return {
        "start": start,
        "count": 0 if stretches else law.count,
        "numbers": 1 + law.is_censored,
        "shape": integers(law.shape),
        "width": law.width if law.is_vector else 0,
        "places": integers(places),
        "steps": integers([kind == EACH for kind in form.slots]),
        "moving": integers(form.written),
        "moving_count": len(form.written),
        "is_pooled": is_pooled(form),
    }


def layout(
    laws: Sequence[Law], forms: Sequence[PartForm], kernels: Kernels, stretches: bool, **more: np.ndarray
) -> np.ndarray:
    """A law that `stretches` is of one draw, and stands for any number."""
    parts, slots, index, start, place = [], list[np.ndarray](), list[np.ndarray](), 0, 1
    for law, form, addresses in zip(laws, forms, kernels, strict=True):
        own, (places, place) = law.slots(), law.places(place)
        firsts = list(accumulate(map(len, own), initial=sum(map(len, slots))))
        parts.append(_part(law, form, start, firsts, stretches) | addresses)
        slots, index, start = slots + own, index + law.slots(places), start + law.size
    eta = np.concatenate([*slots, [0.0]])  # the last is where an empty slot points
    fields = {
        "parts": records(Part, *parts),
        "part_count": len(parts),
        "size": 0 if stretches else start,
        "eta": eta,
        "eta_size": len(eta),
        "index": np.concatenate([*index, [0]], dtype=np.int64),
        "given_size": place - 1,
        "code": code_of(laws),
    }
    return records(Layout, fields | more)


def write_eta(work_address: int, laws: Sequence[Law]) -> bool:
    """As a compiled model's writer does."""
    work = array_at(work_address, 1, Work.dtype)[0]
    known = array_at(int(work["layout"]), 1, Layout.dtype)[0]
    numbers = np.append(0.0, numbers_of(laws))
    if code_of(laws) != known["code"] or len(numbers) != known["given_size"] + 1:
        return False
    size = int(known["eta_size"])
    array_at(int(work["eta"]), size, np.dtype(float))[:] = numbers[array_at(int(known["index"]), size, np.dtype("i8"))]
    return True
