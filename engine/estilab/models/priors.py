"""Drawing a model's random parameters in Python, outside the trials."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from estilab.errors import InputError
from estilab.functions import apply, arguments
from estilab.laws import plain
from estilab.laws.law import Law, as_law, is_law
from estilab.models import Model, Sampler
from estilab.models.of_law import LawOf

Drawn = dict[str, np.ndarray]  # by name, with a first axis of draws


def model_of_prior(model: Model, name: str) -> Model:
    """For a prior that is a law: the model whose data set is that parameter."""
    function = model.priors[name]
    drawn = {other: model.priors[other] for other in arguments(function) if other in model.priors}
    return Model(name, "", model.parameters, [], Sampler(function), priors=drawn, jit=model.jit, law=function)


class Priors:
    """Use it under `randomness.seeded`, since plain code may draw from any generator."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._laws: dict[str, LawOf | None] = {}

    def law(self, name: str, values: Mapping[str, Any]) -> Law | None:
        """None for a parameter that its function draws itself."""
        function = self._model.priors[name]
        if name not in self._laws:
            gives_law = "rng" not in arguments(function) and is_law(apply(function, values))
            self._laws[name] = LawOf(model_of_prior(self._model, name)) if gives_law else None
        law_of = self._laws[name]
        return as_law(law_of(**law_of.given(values))) if law_of else None

    def drawn_before(self, name: str) -> list[str]:
        """The drawn parameters on which its law depends directly."""
        return [other for other in arguments(self._model.priors[name]) if other in self._model.priors]

    def behind(self, names: Collection[str]) -> set[str]:
        """Those of them that are drawn, and all the others on which their laws depend."""
        found = {name for name in names if name in self._model.priors}
        for name in reversed(self._model.priors):
            if name in found:
                found.update(self.drawn_before(name))
        return found

    def _draw(self, name: str, values: Mapping[str, Any]) -> Any:
        if later := [other for other in self.drawn_before(name) if other not in values]:
            raise InputError(f"the draw of {name} takes {later[0]}, so put that of {later[0]} above it")
        law = self.law(name, values)
        drawn = plain.draw(law, values["rng"]) if law else apply(self._model.priors[name], values)
        array = np.asarray(drawn)
        if array.dtype.kind not in "biufc" or array.ndim > 3 or not array.size:
            raise InputError(
                f"the draw of {name} must give a number, an array of 1 to 3 dimensions, or one law. "
                f"It gave a {type(drawn).__name__}" + (f" of shape {array.shape}." if array.ndim else ".")
            )
        if array.ndim:
            return array.astype({"b": bool, "i": np.int64, "u": np.int64, "f": float, "c": complex}[array.dtype.kind])
        declared = self._model.parameters[name].kind
        if declared == "complex" or np.iscomplexobj(array):
            return complex(array)
        return int(array) if declared == "int" and array % 1 == 0 else float(array)

    def one(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values, which include `rng`, and the drawn parameters that are not among them."""
        found = dict(values)
        for name in (name for name in self._model.priors if name not in values):
            found[name] = self._draw(name, found)
        return found

    def many(
        self, values: Mapping[str, Any], count: int, held: Drawn, shares: Drawn, names: Collection[str] | None = None
    ) -> Drawn:
        """So many draws of those `names`, or of all, beside those `held`. A law is inverted at its `shares`, if any."""
        found = dict(held)
        for name in self._model.priors:
            if name not in held and (names is None or name in names):
                before = self.drawn_before(name)
                each = [
                    {**values, **{key: _plain(found[key][i]) for key in before}} for i in range(count if before else 1)
                ]
                found[name] = self._column(name, each, count, shares.get(name))
        return found

    def _column(self, name: str, each: list[dict[str, Any]], count: int, shares: np.ndarray | None) -> np.ndarray:
        """`each` has the values for each draw, or one set for all."""
        laws = [law for values in each if (law := self.law(name, values))]
        if not laws or (laws[0].is_vector and not laws[0].family.from_shares):
            return np.array([self._draw(name, each[i % len(each)]) for i in range(count)])
        shares = each[0]["rng"].random((count, laws[0].count)) if shares is None else shares
        return np.concatenate(list(map(plain.from_shares, laws, np.split(shares, len(laws)))))


def _plain(value: np.ndarray) -> Any:
    return value if value.ndim else value.item()
