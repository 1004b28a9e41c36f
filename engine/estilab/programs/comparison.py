"""Holding users' compiled functions to their plain Python forms, on a few trials."""

import ctypes
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from estilab.errors import InputError, describe
from estilab.functions import Function, arguments, is_foreign
from estilab.kernels import FIELD
from estilab.measures import loss_term
from estilab.models.user import Loss
from estilab.programs import Cells, Design
from estilab.programs.estimating import Estimating
from estilab.programs.sampling import Sampling
from estilab.programs.steps import BEYOND_INTEGERS, USE_FLOATS, IntegerOverflow, Steps
from estilab.programs.wiring import Call, Pipeline, elements
from estilab.programs.workspace import Workspace
from estilab.tally import ESTIMATE, Array, differences, where_succeeded
from estilab.timers import after

_SECONDS = 0.5  # for each function's plain form, and eight times as long to tell a difference from rounding
_TOTAL_SECONDS = 5.0
_LEAST_N = 16
_MORE_TRIALS = 128  # in which to look for signs that a function magnifies rounding
_ROUNDING_MARGIN = 32  # times the effect of rounding every operation one way
# fesetround's directed modes on Windows, x86 and Arm. It refuses those of other systems.
_DIRECTED_MODES = (0x100, 0x200, 0x300) if sys.platform == "win32" else (0x400, 0x800, 0xC00, 1 << 22, 2 << 22, 3 << 22)
_COMPARED = (*ESTIMATE, "truth")


class Place(NamedTuple):
    """Some trials of a cell."""

    cell: Cells
    first: int
    trials: int
    note: str = ""  # on how it differs from the study's


class _OutOfTime(BaseException):
    """No handler of the user's may take it for an error."""


class _Leash:
    """Runs plain code in a given rounding mode, and interrupts it when its time is up."""

    def __init__(self) -> None:
        self.mode, self._expired, self._inside, self._lock = 0, False, False, threading.Lock()

    def __call__(self, function: Callable[[], object]) -> object:
        with self._lock:
            if self._expired:
                raise _OutOfTime
            self._inside = True
        try:
            if self.mode:
                _set_rounding(self.mode)
            return function()
        finally:
            with self._lock:
                self._inside = False

    @contextmanager
    def limited(self, seconds: float) -> Iterator[None]:
        thread = ctypes.c_ulong(threading.get_ident())

        def expire() -> None:
            with self._lock:
                self._expired = True
                if self._inside:
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_OutOfTime))

        self._expired = self._inside = False
        try:
            with after(seconds, expire), suppress(_OutOfTime):
                yield
        finally:
            if self.mode:
                self.round_to_nearest()

    def round_to_nearest(self) -> None:
        _set_rounding(0)
        self.mode = 0


def _set_rounding(mode: int) -> int:
    """Of this thread. It returns 0 if the system has that mode."""
    return int(ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fesetround(mode))


Numbers = Callable[[Workspace, int], Array]  # those that a function gave in one trial
Probe = tuple[list[Call], Numbers]  # steps on each data set, and how to read their result


@dataclass
class _Subject:
    """A compiled function, and how to make steps that call it."""

    function: Function
    probe: Callable[[Estimating], Probe]
    fields: Sequence[str] = ()  # what its numbers are, in turn


def _flat(data: object) -> Array:
    if isinstance(data, tuple):
        return np.concatenate([[], *map(_flat, data)])
    array = np.asarray(data)
    parts = np.stack([array.real, array.imag], axis=-1) if np.iscomplexobj(array) else array
    return np.concatenate([parts.ravel(), array.shape], dtype=float)


def _data(estimating: Estimating) -> Probe:
    seen: dict[int, object] = {}
    return [estimating.sampling.spy(seen)], lambda space, at: _flat(seen.pop(at, np.nan))


def _number(first: int, count: int = 1) -> Numbers:
    return lambda space, at: np.where(np.isfinite(x := space.series[first : first + count, at]), x, np.nan)


def _estimates(call: Call) -> Probe:
    def read(space: Workspace, at: int) -> Array:
        fields = space.outputs(call.out, call.outputs)[:, :, at]
        return where_succeeded(fields[:, FIELD["status"]], fields[:, : len(_COMPARED)]).ravel()

    return [call], read


def _random(name: str, estimating: Estimating) -> Probe:
    return _data(estimating)[0], _number(estimating.sampling.kept(name), estimating.design.size(name))


def _log_likelihood(estimating: Estimating) -> Probe:
    return [call := estimating.likelihood.at({})], _number(call.out)


def _target(name: str, estimating: Estimating) -> Probe:
    return _estimates(estimating.likelihood.target(name, {}))


def _estimator(number: int, estimating: Estimating) -> Probe:
    estimating.output(number, estimating.design.estimators[number].gives[0])
    call = estimating.run_of(number).call
    assert call
    return _estimates(call)


def _loss(loss: Loss, target: str, estimating: Estimating) -> Probe:
    """On made-up estimates and truths, since it is a function of those alone."""
    sampling, design = estimating.sampling, estimating.design
    kind, shape = (design.smooth_kind(target), design.shapes[target]) if loss.whole else ("float", ())
    given = {name: estimating.wiring.word(kind, None, shape) for name in list(arguments(loss.function))[:2]}
    words = [word for argument in given.values() for word in elements(argument)]

    def make_up(w: Workspace, step: int) -> None:
        w.reals[words] = np.random.default_rng(w.index).uniform(0.1, 0.9, len(words))

    taken = sampling.binding.bind(loss.function, given, rng=loss_term(loss.name))
    call = sampling.scalar(loss.function, taken, True, sampling.wiring.series(1))
    return [Call(sampling.python.stage(make_up)), call], _number(call.out)


def _of_the_model(design: Design, draws_data: bool) -> Iterator[_Subject]:
    model, maxima = design.model, [e for i, e in enumerate(design.estimators) if e.numerical and i not in design.fitted]
    for name, prior in model.priors.items():
        as_law = design.priors.get(name)
        if not as_law or (as_law.model.priors and as_law.model.jit):  # or else it runs only in Python
            yield _Subject(prior, partial(_random, name))
    for name in filter(model.is_random, design.targets):
        if name in model.targets and (truth := model.targets[name].truth):
            yield _Subject(truth, partial(_random, name))
    if draws_data and not model.law:
        yield _Subject(model.sampler.draw, _data)
    if draws_data and model.law and design.runs_its_law:
        yield _Subject(model.law, _log_likelihood)
    if model.likelihood and draws_data and (maxima or not model.information):
        yield _Subject(model.likelihood.logarithm, _log_likelihood)
    if model.starter and maxima:
        yield _Subject(model.starter, lambda estimating: _estimates(estimating.likelihood.start_from_data()))
    for name, target in model.targets.items():
        if target.truth and draws_data and maxima and name in design.targets and name in maxima[0].targets:
            yield _Subject(target.truth, partial(_target, name))


def _subjects(design: Design, draws_data: bool) -> list[_Subject]:
    subjects = list(_of_the_model(design, draws_data)) if design.model.jit else []
    for number, other in design.fitted.items():
        function = other.model.law or (other.model.likelihood and other.model.likelihood.logarithm)
        if function and other.model.jit and not (other.form and other.form.direct):
            subjects.append(_Subject(function, partial(_estimator, number), _COMPARED))
    for number, estimator in enumerate(design.estimators):
        if estimator.jit and estimator.function and design.level_of(number) == design.level:
            subjects.append(_Subject(estimator.function, partial(_estimator, number), _COMPARED))
    for loss in (loss for loss in design.losses if loss.jit):
        targets = design.whole_targets if loss.whole else design.targets[:1]
        subjects += [_Subject(loss.function, partial(_loss, loss, target)) for target in targets]
    return [subject for subject in subjects if is_foreign(subject.function)]


class _Form:
    """A subject that is ready to run, compiled or plain. All that it depends on is as in the run."""

    def __init__(self, design: Design, subject: _Subject, given: object, leash: _Leash | None) -> None:
        sampling = Sampling(design, [subject.function] if leash else [], given=given, around=leash)
        calls, self._read = subject.probe(Estimating(sampling))
        self._steps, self.error = Steps(sampling, Pipeline(on_data=calls)), ""

    def numbers(self, place: Place, trace: bool = False, into: list[Array] | None = None) -> list[Array]:
        """If time runs out, `into` has the trials that were finished."""
        found = [] if into is None else into
        with self._steps.trials(place.cell, place.first, place.trials, trace) as space:
            self.error = next((f"{type(error).__name__}: {error}" for error in space.tracebacks.values()), "")
            found += [self._read(space, at) for at in range(space.interrupted_at if space.error else place.trials)]
        return found


def _padded(*runs: list[Array]) -> list[Array]:
    """For each run, trials × numbers. Data sets may differ in length."""
    width = max(len(numbers) for run in runs for numbers in run)
    matrices = [np.full((len(run), width), np.nan) for run in runs]
    for matrix, run in zip(matrices, runs, strict=True):
        for row, numbers in zip(matrix, run, strict=True):
            row[: len(numbers)] = numbers
    return matrices


class _Comparison:
    def __init__(self, design: Design, subject: _Subject, given: object) -> None:
        self._subject, self._leash, self._given = subject, _Leash(), given
        self._plain, self._compiled = _Form(design, subject, given, self._leash), _Form(design, subject, given, None)

    def run(self, places: Sequence[Place]) -> bool:
        """Whether there was time for any trial. The plain form goes first, since only it can be interrupted."""
        expected: list[list[Array]] = [[] for _ in places]
        with self._leash.limited(_SECONDS):
            for place, numbers in zip(places, expected, strict=True):
                self._plain.numbers(place, into=numbers)
        for place, numbers in ((p._replace(trials=len(n)), n) for p, n in zip(places, expected, strict=True) if n):
            try:
                python, compiled = _padded(numbers, self._compiled.numbers(place))
            except IntegerOverflow as overflow:
                if overflow.function != self._subject.function.__name__:
                    raise
                trial = overflow.trial - place.first
                field = int(np.argmax(np.isfinite(numbers[trial])))
                how = f"compiled it has no value, since {BEYOND_INTEGERS}"
                raise self._refusal(place, trial, field, numbers[trial][field], how, USE_FLOATS) from None
            gaps = differences(python, compiled)
            if gaps.any():
                gaps = self._beyond_rounding(place, gaps, compiled)
            if gaps.any():
                trial, field = np.argwhere(gaps)[0].tolist()
                value = compiled[trial, field]
                how = f"compiled it gives {value:.12g}" if value == value else "compiled it fails, or gives nan"
                remedy = "Rewrite the step at which they part, or add jit=False to the decorator."
                raise self._refusal(place, trial, field, python[trial, field], how, remedy)
        return any(expected)

    def _rounded_each_way(self, place: Place) -> list[list[Array]]:
        """Python's answers: as usual, and with every operation rounded up, down and towards zero."""
        runs = []
        for mode in (0, *_DIRECTED_MODES):
            if _set_rounding(mode) == 0:
                self._leash.round_to_nearest()  # that only asked whether the system has the mode
                self._leash.mode = mode
                try:
                    runs.append(self._plain.numbers(place))
                finally:
                    self._leash.round_to_nearest()
        return runs

    def _beyond_rounding(self, place: Place, gaps: Array, compiled: Array) -> Array:
        """Kahan's test: a gap is rounding if Python's own answers move as far under another way of rounding."""
        rounds, width = [], gaps.shape[1]
        with self._leash.limited(8 * _SECONDS):
            rounds.append(_padded(*self._rounded_each_way(place), list(compiled))[:-1])
            more = place._replace(first=place.first + place.trials, trials=_MORE_TRIALS // 8)
            while self._given is None and len(rounds) <= 8:
                rounds.append(_padded(*self._rounded_each_way(more), list(compiled))[:-1])
                more = more._replace(first=more.first + more.trials)
        if not rounds:
            return np.zeros_like(gaps)
        by_mode = zip(*rounds, strict=True)
        nearest, one, other, *_ = (np.concatenate([matrix[:, :width] for matrix in runs]) for runs in by_mode)
        moves = [differences(a, b, rounding=False) for a, b in ((nearest, one), (nearest, other), (one, other))]
        # A step in nearly every trial, and only one way, is a constant on a knife's edge, as in int(0.95 * n).
        # Compiled code rounds that as Python does, so it excuses nothing.
        steps = differences(nearest, one) + differences(nearest, other) > 0
        effect = np.where(steps.mean(axis=0) > 0.5, np.min(moves, axis=0), np.max(moves, axis=0)).max(axis=0)
        is_one_of_them = np.any([differences(matrix[:, :width], compiled) == 0 for matrix in rounds[0]], axis=0)
        return np.where((gaps > _ROUNDING_MARGIN * effect) & ~is_one_of_them, gaps, 0)

    def _refusal(self, place: Place, trial: int, field: int, value: float, how: str, remedy: str) -> InputError:
        function, fields = self._subject.function, self._subject.fields
        with self._leash.limited(4 * _SECONDS):
            self._plain.numbers(place._replace(first=place.first + trial, trials=1), trace=True)
        what = f" as its {fields[field % len(fields)]}" if fields and field % len(fields) else ""
        python = f"raises {self._plain.error}" if self._plain.error else f"gives {value:.12g}{what}"
        where = f"In trial {place.first + trial} at {describe(place.cell.one())}{place.note}"
        where = where if self._given is None else "On these data"
        name = function.__name__ if function.__name__.strip("_") else "the function"
        return InputError(
            f"{name} ({function.__code__.co_filename.rpartition('/')[2]}, line {function.__code__.co_firstlineno}) "
            f"is not the same compiled as in Python. {where}, Python {python}, and {how}. {remedy}"
        )


def has_compiled_code(design: Design) -> bool:
    return any(_subjects(design, True))


def _with_less_data(place: Place) -> Place | None:
    """For a function whose plain form is too slow to finish a trial of the study's own size."""
    n = int(place.cell.one().get("n", 0))
    if n < 8 * _LEAST_N or place.cell.size[0] % n:
        return None
    fewer = Cells(place.cell.values | {"n": np.array([n // 8])}, place.cell.keys, place.cell.size // n * (n // 8))
    return place._replace(cell=fewer, note=", with n cut down to save time")


def compare(design: Design, places: Sequence[Place], given: object = None) -> list[str]:
    """Refuse any function that differs, and name those that there was no time for. `given` stands for drawn data."""
    design, seconds, left_out = replace(design, active=None, reference=None), 0.0, []
    for subject in _subjects(design, given is None):
        compared, tried = False, places
        comparison = _Comparison(design, subject, given) if seconds < _TOTAL_SECONDS else None
        while comparison and tried and not compared and seconds < _TOTAL_SECONDS:
            began, smaller = time.monotonic(), _with_less_data(tried[0]) if given is None else None
            compared, tried = comparison.run(tried), [smaller] if smaller else []
            seconds += time.monotonic() - began
        if not compared:
            left_out.append(subject.function.__name__)
    return list(dict.fromkeys(left_out))
