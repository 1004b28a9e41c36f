"""The names by which functions ask for values, and the places where those lie."""

import hashlib
from collections.abc import Mapping
from math import prod
from operator import itemgetter

from estilab.errors import InputError
from estilab.functions import Function, apply, arguments, is_foreign
from estilab.kernels.lane_stages import seeds
from estilab.kernels.quantiles import normal_quantile
from estilab.programs import Design, Values, for_each
from estilab.programs.stages import on_lanes
from estilab.programs.wiring import Argument, Arguments, Call, Wiring
from estilab.tally import Array

DATA = Argument("given")
_SUPPLIED = {"data": "sink"} | {kind: kind for kind in ("stream", "room", "scratch", "sample", "values", "block")}


def salt_of(name: str) -> int:
    """What makes the stream of that name differ from the data's own, whose name is empty."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little", signed=True) if name else 0


class Binding:
    def __init__(self, design: Design) -> None:
        self._design, self._model, self.wiring = design, design.model, Wiring()
        self.seeding: list[Call] = []  # the steps that start each `rng`
        self._named: dict[tuple[str, float | None], Argument] = {}
        self._rngs: dict[str, Argument] = {}
        self.statistic: dict[str, Argument] = {}
        vectors = self._model.statistic.vectors
        for name in self._model.statistic.names:
            shape = design.shapes[vectors[name]] if name in vectors else ()
            self.statistic[name] = Argument("columns" if shape else "lanes", self.wiring.series(prod(shape)), shape)

    def rng(self, name: str, run_bits: int = 0) -> Argument:
        """A stream for each trial, keyed by a name."""
        if name not in self._rngs:
            rng = self._rngs[name] = Argument("rng", self.wiring.series(4))
            stream = {"stream": Argument("stream")}
            self.seeding.append(on_lanes(seeds, stream, rng.slot, salt=salt_of(name), run_bits=run_bits))
        return self._rngs[name]

    def lookup(self, function: Function, options: Mapping[str, object]) -> Argument:
        """An array for each cell, from a function of its parameters and of options."""

        def arrays(values: Values) -> list[Array]:
            columns = {name: values[name] for name in arguments(function) if name not in options}
            return for_each(lambda **cell: apply(function, {**cell, **options}), columns, len(values["n"]))

        return self.wiring.word("lookup", arrays)

    def named(self, name: str, level: float | None = None) -> Argument:
        """A parameter, one of the model's constants or lookups, the level, or its normal quantile z."""
        level = (level or self._design.level) if self.follows_level(name) else None
        if (name, level) not in self._named:
            self._named[name, level] = self._new(name, level or self._design.level)
        return self._named[name, level]

    def follows_level(self, name: str) -> bool:
        constant = self._model.constants.get(name)
        return name not in self._design.kinds and (
            name in ("level", "z") or bool(constant and "level" in arguments(constant))
        )

    def _new(self, name: str, level: float) -> Argument:
        design, model = self._design, self._model
        if name in design.kinds:
            source = None if name in model.priors else itemgetter(name)
            return self.wiring.word(design.kinds[name], source, design.shapes.get(name, ()))
        if name in model.constants:
            constant = model.constants[name]
            return self.wiring.word("float", lambda values: apply(constant, {**values, "level": level}))
        if name in model.lookups:
            return self.lookup(model.lookups[name], {})
        return self.wiring.constant({"level": level, "z": normal_quantile(level)}[name])

    def _find(self, name: str, foreign: bool, level: float | None) -> Argument | None:
        """Users' functions see only the parameters and the level."""
        if not foreign and name in _SUPPLIED:
            return Argument(_SUPPLIED[name])
        if not foreign and name in self.statistic:
            return self.statistic[name]
        ours = () if foreign else ("z", *self._model.constants, *self._model.lookups)
        return self.named(name, level) if name in (*self._design.kinds, "level", *ours) else None

    def bind(
        self,
        function: Function,
        given: Arguments | None = None,
        *,
        data: bool = False,
        rng: str = "",
        level: float | None = None,
    ) -> Arguments:
        """Find each of a function's arguments by its name. With `data`, the first is the data set."""
        found: dict[str, Argument] = {}
        for place, (name, declared) in enumerate(arguments(function).items()):
            if data and place == 0:
                found[name] = DATA
            elif given and name in given:
                found[name] = given[name]
            elif name == "rng":
                found[name] = self.rng(rng)
            elif argument := self._find(name, is_foreign(function), level):
                found[name] = argument
            elif declared.default is not declared.empty:
                found[name] = self.wiring.constant(declared.default)
            else:
                known = ", ".join(self._design.kinds)
                raise InputError(
                    f"{function.__name__} takes {name!r}, which is neither an option nor a given parameter ({known})"
                )
        return found

    def options(self, options: Mapping[str, object]) -> dict[str, Argument]:
        found = {name: self.wiring.constant(value) for name, value in options.items()}
        return {name: a._replace(kind="option") if a.kind == "object" else a for name, a in found.items()}
