"""The steps behind the measures."""

from collections.abc import Callable
from math import nan
from typing import Any

import numpy as np

from estilab.kernels.arguments import Columns, component
from estilab.kernels.block import FIELD, FIELDS, Block, series
from estilab.kernels.lanes import Lanes, floor, where
from estilab.kernels.memory import Floats, floats
from estilab.models.interface import arguments
from estilab.programs.design import RowKind, Values
from estilab.programs.estimating import Estimating
from estilab.programs.recipe import REFERENCE, SCORE, Source
from estilab.programs.stages import Bound, on_lanes
from estilab.programs.wiring import Argument, Call, elements
from estilab.tally import Array

_VALUE, _LOWER, _UPPER, _P_VALUE, _D = (FIELD[name] for name in ("value", "lower", "upper", "p_value", "d"))


def wrap(out: Columns, truth: Lanes, period: float, null: float) -> None:
    """Move an estimate and its interval by whole periods, to lie nearest the truth. Test the null first."""
    value, lower, upper, p = (
        component(out, _VALUE),
        component(out, _LOWER),
        component(out, _UPPER),
        component(out, _P_VALUE),
    )
    near_null = null + (period * floor((value - null) / period + 0.5) if period else 0.0 * value)
    verdict = where((lower > near_null) | (upper < near_null), 0.0, 1.0)
    out[_P_VALUE] = where((p != p) & (lower <= upper) & (null == null), verdict, p)  # type: ignore[index]
    if period:
        turns = period * floor((value - truth) / period + 0.5)
        out[_VALUE], out[_LOWER], out[_UPPER] = value - turns, lower - turns, upper - turns  # type: ignore[index]


def subtract(out: Columns, truth: Lanes) -> None:
    """Turn an estimate of a random truth into its error, which is then tallied against a truth of 0."""
    for field in (_VALUE, _LOWER, _UPPER):
        out[field] = component(out, field) - truth  # type: ignore[index]


def difference(first: Lanes, second: Lanes, divisor: float) -> tuple[Lanes, Lanes]:
    return (first - second) / divisor, -second / divisor


def differences(heights: Columns, offsets: Floats, out: Columns) -> None:
    """The score, from the log-likelihood at plus and minus a step in each parameter."""
    k = int(offsets[0]) // 2
    for j in range(k):
        out[j] = (component(heights, j) - component(heights, k + j)) / (2 * offsets[1 + j * k + j])  # type: ignore[index]


def place_estimates(block: Block, sources: np.ndarray, places: np.ndarray, true_places: np.ndarray) -> float:
    """Make the trial point the estimates, and the truth where a source is 0."""
    words = floats(block.cell)
    for j in range(len(places)):
        source = int(sources[j])
        words[int(places[j])] = series(block, source)[block.index] if source else words[int(true_places[j])]
    return 0.0


class Measuring:
    """Adds the steps that the measures need. `sources` says where each row's numbers then lie."""

    def __init__(self, estimating: Estimating) -> None:
        self.estimating, self.sampling = estimating, estimating.sampling
        self.design, self.model, self.wiring = estimating.design, estimating.model, estimating.wiring
        rows = self.design.rows
        self.outs = [
            estimating.output(row.variant, row.target) + row.component * FIELDS
            if row.component >= 0
            else estimating.new_outputs(1)
            for row in rows
        ]
        self.terms: list[dict[str, int]] = [{} for _ in rows]
        self.scalar_rows = [number for number, row in enumerate(rows) if row.component >= 0]
        if "kl" in self.design.measures:
            self._regret()
        if "biased_bound" in self.design.measures:
            self._score()
        self._centre_and_losses()
        self._pairs()
        self.sources = [self._source(number, row) for number, row in enumerate(rows)]

    def _source(self, number: int, row: RowKind) -> Source:
        design, whole = self.design, row.component < 0
        estimator, reported = design.estimators[row.variant], list[str]()
        if estimator.reports and not estimator.formulas:
            reported += ["iterations", "unconverged"]
        if not estimator.jit:
            reported += ["warnings"]
        reporter = self.outs[number - 1 if whole else number]
        terms = self.terms[number] | {name: reporter + FIELD[name] for name in reported}
        if design.variants[row.variant].own and not whole:
            terms |= {"malformed": reporter + FIELD["malformed"], "p_values": reporter + _P_VALUE}
        return Source(
            self.outs[number],
            row.variant,
            design.size(row.target) if whole else 0,
            row.variant in self.estimating.plain,
            design.margin.get(row.target, nan),
            design.null.get(row.target, nan),
            terms,
        )

    def _pairs(self) -> None:
        design, rows = self.design, self.design.rows
        references = {rows[i].name: self.outs[i] + _D for i in self.scalar_rows if rows[i].variant == design.reference}
        for number in self.scalar_rows:
            if rows[number].name in references:
                self.terms[number][REFERENCE] = references[rows[number].name]

    def _truth(self, row: RowKind, kind: str) -> Argument:
        if row.target in self.sampling.drawn:
            return Argument(kind, self.sampling.drawn[row.target])
        return self.wiring.word("float", lambda values: values[f"truth {row.name}"])

    def _centre_and_losses(self) -> None:
        design, sampling, losses, last = self.design, self.sampling, [], []
        for number in self.scalar_rows:
            row, out = design.rows[number], Argument("columns", self.outs[number])
            period = float(self.model.period.get(row.target, 0))
            if period or row.target in sampling.drawn:
                given = sampling.options({"period": period, "null": design.null.get(row.target, nan)})
                sampling.after.append(on_lanes(wrap, {"out": out, "truth": self._truth(row, "lanes"), **given}))
            if row.target in sampling.drawn:
                last.append(on_lanes(subtract, {"out": out, "truth": self._truth(row, "lanes")}))
            for loss in design.losses:
                estimate, truth, *_ = arguments(loss.function)
                given = {estimate: Argument("number", out.slot), truth: self._truth(row, "number")}
                bound = sampling.bind(loss.function, given, rng=f"loss {loss.name}")
                losses.append(sampling.scalar(loss.function, bound, loss.jit, self.wiring.series(1)))
                self.terms[number][f"loss {loss.name}"] = losses[-1].out
        sampling.after += [sampling.for_each_trial(losses)] if losses else []
        sampling.after += last

    def _score(self) -> None:
        count = self.design.unknown_count
        first = self.wiring.series(count)
        if hook := self.model.hooks.get("score"):
            bound = self.sampling.bind(hook, {"out": Argument("columns", first)})
            self.sampling.on_statistic.append(on_lanes(hook, bound, first))
        else:
            offsets = self.wiring.word("table", _score_offsets)
            probe = self.estimating.probe(offsets, 2 * count)
            self.sampling.on_data.append(probe)
            bound = {"heights": Argument("columns", probe.out), "offsets": offsets, "out": Argument("columns", first)}
            self.sampling.after.append(on_lanes(differences, bound))
        for number in self.scalar_rows:
            self.terms[number] |= {f"{SCORE}{count} {j}": first + j for j in range(count)}

    def _regret(self) -> None:
        """KL(truth ‖ fit), where the fit takes the truth for any parameter that the estimator leaves out."""
        rows, fresh = self.design.rows, list[Call]()
        hooks, divisions = self.model.kl_hooks, []
        for variant in dict.fromkeys(row.variant for row in rows):
            targets = self.design.estimators[variant].targets
            if not self.model.fitted & set(targets):
                continue
            out = self.wiring.series(2)
            if hooks:
                hook = max(hooks, key=lambda hook: sum(f"{name}_hat" in arguments(hook) for name in targets))
                self._closed_form(hook, variant, out)
            else:
                divisions.append(self._on_fresh_data(variant, fresh, out))
            for number in (i for i, row in enumerate(rows) if row.variant == variant):
                self.terms[number]["kl"] = out
                if not hooks:
                    self.terms[number]["log_loss"] = out + 1
        if fresh:
            self.sampling.after += [*self.sampling.feeder(fresh, "fresh data"), *divisions]

    def _closed_form(self, hook: Callable[..., Any], variant: int, out: int) -> None:
        given, scalar = {}, hook.__name__ == "kl_of_trial"
        for name in (name.removesuffix("_hat") for name in arguments(hook) if name.endswith("_hat")):
            if name in self.design.estimators[variant].targets:
                kind = "number" if scalar else "estimates" if self.design.shapes[name] else "lanes"
                given[f"{name}_hat"] = Argument(kind, self.estimating.output(variant, name))
            else:
                given[f"{name}_hat"] = self.wiring.word("float", lambda values, n=name: self._true(n, values))  # type: ignore[misc]
        bound = self.sampling.bind(hook, given)
        if scalar:
            self.sampling.after.append(self.sampling.for_each_trial([self.sampling.scalar(hook, bound, True, out)]))
        else:
            self.sampling.after.append(on_lanes(hook, bound, out))

    def _true(self, name: str, values: Values) -> Any:
        truth = self.model.targets[name].truth
        return truth(*(values[key] for key in arguments(truth))) if truth else values[name]

    def _on_fresh_data(self, variant: int, fresh: list[Call], out: int) -> Call:
        estimating, design = self.estimating, self.design
        if not fresh:
            fresh.append(estimating.log_likelihood({}))
        sources = [
            estimating.output(variant, name) + i * FIELDS if name in design.estimators[variant].targets else 0
            for name in self.model.unknown
            for i in range(len(elements(estimating.point[name])))
        ]
        places, true_places = estimating.places
        given: Bound = {"sources": self.wiring.constant(sources), "places": places, "true_places": true_places}
        fresh.append(self.sampling.scalar(place_estimates, self.sampling.bind(place_estimates, given), True, out))
        fresh.append(estimating.log_likelihood(estimating.point))
        size = self.wiring.word("float", lambda values: values.get("n", 1))
        heights = {"first": Argument("lanes", fresh[0].out), "second": Argument("lanes", fresh[-1].out)}
        return on_lanes(difference, {**heights, "divisor": size}, out)


def _score_offsets(values: Values) -> list[Array]:
    """Steps of a thousandth of each parameter's scale, which the theory found."""
    steps = [np.diag(scale) / 1000 for scale in values["likelihood scales"]]
    return [np.concatenate([[2 * len(step)], step.ravel(), -step.ravel()]) for step in steps]
