"""What the table shows of the bounds, and of the estimators against them."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from estilab.bounds import bound_named
from estilab.report.numbers import rounded, with_mcse
from estilab.report.tables import taken_as_known
from estilab.report.view import View, groups
from estilab.report.wording import MOST_SUBJECTS, Topic, Wording, listed
from estilab.results.verdicts import EFFICIENCY_BAND, SIGNIFICANT

_THRESHOLD = 2.0  # times the CRLB, from which the Barankin bound is said to have left it
_WORDS = {"root_crlb": "root of the CRLB", "pseudo_truth": "pseudo-truth"}


class BoundsFindings(Wording):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.judges = [name for name in view.table.bounds if bound_named(name).judges_mse]
        self.by_mse = np.logical_or.reduce(
            [np.zeros(len(view.every), bool), *(np.isfinite(view[name]) for name in self.judges)]
        )

    def bound(self, rows: np.ndarray, target: str) -> Iterator[str]:
        view, rows = self.view, self.view.coarsest(rows)
        yield from self._against_bayesian(rows[self.by_mse[rows]], target)
        rows = rows[~self.by_mse[rows]]
        verdict, efficiency = view["verdict"][rows], view["efficiency"][rows]
        if (chosen := verdict == "efficient").any():
            where = self.region(rows, chosen)
            yield f"\0attains|attain\0 the Cramér–Rao bound for {target}{where}, within Monte Carlo error."
        if (chosen := verdict == "inefficient").any():
            row, place = self.worst(rows, chosen, -efficiency)
            size = f"{'as low as ' if place else ''}{self.value('efficiency', row)}{place}"
            yield f"\0is|are\0 inefficient for {target}{self.region(rows, chosen)}: the efficiency is {size}."
        if (chosen := verdict == "below bound").any():
            drawn = " or with what is drawn" if "bias_given_draw" in view.table.columns else ""
            yield (
                f"\0varies|vary\0 less than the bound for {target}{self.region(rows, chosen)}, which takes a bias that "
                f"changes with the parameters{drawn}, information that the bound does not count, "
                "or a log-likelihood that is not the model's."
            )

    def _against_bayesian(self, rows: np.ndarray, target: str) -> Iterator[str]:
        view = self.view
        verdict, efficiency = view["verdict"][rows], view["efficiency"][rows]
        names = [bound_named(name).label for name in self.judges if np.isfinite(view[name][rows]).any()]
        bound = "the greater of the Bayesian bounds" if len(names) > 1 else f"the {''.join(names)}"
        if (chosen := verdict == "efficient").any():
            yield (
                f"\0attains|attain\0 {bound} on the MSE of {target}{self.region(rows, chosen)}, "
                "within Monte Carlo error."
            )
        if (chosen := verdict == "inefficient").any():
            row, place = self.worst(rows, chosen, -efficiency)
            size = f"{'up to ' if place else ''}{rounded(1 / view['efficiency'][row], digits=3)} times{place}"
            yield f"The MSE of \0|\0 for {target} is above {bound}{self.region(rows, chosen)}: {size}."
        if (chosen := verdict == "below bound").any():
            yield (
                f"The MSE of \0|\0 for {target} is under {bound}{self.region(rows, chosen)}, "
                "which takes a bias that changes with an unknown that has no prior, knowledge of an unknown, "
                "or a log-likelihood that is not the model's."
            )

    def sandwich(self, rows: np.ndarray, target: str) -> Iterator[str]:
        view = self.view
        rows = rows[
            np.isfinite(view["misspecified_bound"][rows]) & np.isfinite(view["pseudo_truth"][rows]) & self.trusted[rows]
        ]
        if not len(rows):
            return
        ratio = view["variance"] / view["misspecified_bound"]
        noise = ratio * np.hypot(
            view["variance_mcse"] / view["variance"],
            np.nan_to_num(view["misspecified_bound_mcse"] / view["misspecified_bound"]),
        )
        off = (np.abs(ratio - 1) > np.maximum(SIGNIFICANT * noise, EFFICIENCY_BAND))[rows]
        if (on := ~off & (SIGNIFICANT * noise[rows] < 0.15)).any():
            yield (
                f"The variance of \0|\0 for {target} is its sandwich{self.region(rows, on)}, "
                "within Monte Carlo error or 1%."
            )
        if off.any():
            row, place = self.worst(rows, off, np.abs(np.log(ratio[rows])))
            yield (
                f"The variance of \0|\0 for {target} departs from its sandwich{self.region(rows, off)}: "
                f"it is {with_mcse(ratio[row], noise[row])} times that{place}."
            )
        gaps = np.abs(view["pseudo_truth"] - view["truth"])[rows]
        negligible = 1e-4 * view["empirical_se"][rows] + SIGNIFICANT * np.nan_to_num(view["pseudo_truth_mcse"][rows])
        if (away := gaps > negligible).any():
            row, place = self.worst(rows, away, gaps)
            pseudo, truth = (rounded(view[name][row]) for name in ("pseudo_truth", "truth"))
            yield (
                f"\0aims|aim\0 beside the true {target}{self.region(rows, away)}: "
                f"the pseudo-truth is {pseudo} and the truth {truth}{place}."
            )

    def threshold(self) -> Iterator[str]:
        view = self.view
        for rows in self._by_target():
            ratio = (view["barankin_bound"] / view["crlb"])[rows]
            if (above := ratio > _THRESHOLD).any():
                row, place = self.worst(rows, above, ratio)
                size = f"{'up to ' if place else ''}{rounded(ratio[rows == row][0], digits=3)} times{place}"
                yield (
                    f"For {self._name(rows)}, the Barankin bound is over twice the CRLB{self.region(rows, above)} "
                    f"({size}): no unbiased estimator comes near the CRLB there."
                )

    def _by_target(self) -> list[np.ndarray]:
        view, rows = self.view, self.view.every[~self.view.is_output]
        return [view.coarsest(part) for part in groups(view.base[rows], rows)[:MOST_SUBJECTS]]

    def _name(self, rows: np.ndarray) -> str:
        return self.view.bases[self.view.base[rows[0]]]

    def no_bound(self) -> Iterator[str]:
        view = self.view
        for rows, name in product(self._by_target(), view.table.bounds):
            reasons, bound = view[f"{name}_reason"], bound_named(name)
            for part in view.split([f"{name}_reason"], rows):
                are_tests = np.isnan(view["mae"][part]) & np.isfinite(view["rejection_rate"][part])
                others_have_it = np.isin(view.cell[part], view.cell[rows[reasons[rows] == ""]])
                if reasons[part[0]] and not are_tests.all() and not (bound.of_fit and others_have_it.all()):
                    what = "bound" if len(view.table.bounds) == 1 else bound.label
                    whose = (
                        f" by {listed(list(dict.fromkeys(view['estimator'][part])))}" if others_have_it.any() else ""
                    )
                    region = self.region(rows, np.isin(rows, part))
                    yield f"There is no {what} for {self._name(rows)}{whose}{region}: {reasons[part[0]]}."

    def extent(self) -> Iterator[str]:
        view = self.view
        for rows, name in product(self._by_target(), ["root_crlb", *view.table.bounds[1:], "pseudo_truth"]):
            if len(known := rows[np.isfinite(view[name][rows])]):
                is_position = name == "root_crlb" and view.is_whole[known[0]]
                words = _WORDS.get(name) or bound_named(name).label
                ends = {
                    rounded(view[name][row]): row
                    for row in known[[np.argmin(view[name][known]), np.argmax(view[name][known])]]
                }
                span = " to ".join(text + (self.at(row) if len(ends) > 1 else "") for text, row in ends.items())
                what = "position error bound" if is_position else words
                yield f"The {what} for {self._name(rows)} is {'from ' * (len(ends) > 1)}{span}."

    def on_bounds(self) -> list[str]:
        of_estimators = [*self.about_each(self.sandwich), *self.about_each(self.bound)]
        return [*self.threshold(), *of_estimators, *taken_as_known(self.view.table), *self.no_bound()]

    def topics(self) -> list[Topic]:
        """Where there are no trials."""
        found = {
            "Take care": list(filter(None, [self.view.table.partial_note])),
            "The bound": [*self.extent(), *self.on_bounds()],
        }
        return [Topic(title, sentences) for title, sentences in found.items() if sentences]
