"""What the table shows, in sentences. A difference within 4.5 MCSE is noise, and is never one."""

from collections.abc import Callable, Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from estilab.report.numbers import rounded, with_mcse
from estilab.report.view import View, groups
from estilab.results.verdicts import BIAS_SHARE, FAILURE_SHARE, SIGNIFICANT, carried_by_few, is_biased

NORMAL_ENOUGH = 0.02  # the largest gap between the two distribution functions
_COVERAGE_MATTERS = 0.01
_MOST_SUBJECTS = 40
_MOST_TARGETS = 8
_UNDER = "\0"  # stands for the estimators in a sentence, until those with the same sentence are joined


class Topic(NamedTuple):
    title: str
    sentences: list[str]


def _listed(names: list[str]) -> str:
    names = [*names[:5], f"{len(names) - 5} others"] if len(names) > 6 else names
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


class Findings:
    def __init__(self, view: View) -> None:
        self.view = view
        self._subject: np.ndarray | None = None  # the rows under discussion, trusted or not
        self._by_size = "n" in view.axes and view["n"].dtype != object and not np.isnan(view["n"]).any()
        started = view.every[view["trials"] > 0]
        subjects = view.codes(view.series_axes(), started) + view.base[started] * len(view.every)
        self.subjects = groups(subjects, started)
        self.left_out = max(len(self.subjects) - _MOST_SUBJECTS, 0)
        self.subjects = self.subjects[:_MOST_SUBJECTS]
        with np.errstate(all="ignore"):
            self.failing = view["failures"] > FAILURE_SHARE * view["trials"]
            self.share_of = {name: view[name] / view["trials"] for name in ("failures", "missing_p_value", "malformed")}
            self.without_interval = view["missing_interval"] / (view["trials"] - view["failures"])
            self.few = carried_by_few(view["kurtosis"], view["trials"] - view["failures"])
        self.trusted = (view["verdict"] != "unreliable") & (view["trials"] - view["failures"] >= 30)

    def region(self, rows: np.ndarray, chosen: np.ndarray) -> str:
        """Where among the rows the chosen ones lie, with a leading space; as a range of one axis if it is one."""
        view = self.view
        chosen, rows = np.unique(view.cell[rows[chosen]]), rows if self._subject is None else self._subject
        cells, total = len(chosen), len(np.unique(view.cell[rows]))
        if cells == total:
            return "" if view.cell.max() == 0 else self.at(rows[0]) if total == 1 else f" in all {total:,} cells"
        chosen = np.isin(view.cell[rows], chosen)
        for axis in view.axes:
            if words := self._along(axis, rows, chosen):
                return f" {'at' if ' = ' in words else 'where'} {words}"
        for axis, other in permutations(view.axes, 2) if cells > 1 and len(view.axes) == 2 else ():
            parts = [(part, np.isin(part, rows[chosen])) for part in view.split([other], rows)[:5]]
            found = [(self._along(axis, *pair), view.describe([other], pair[0][0])) for pair in parts if pair[1].any()]
            if len(parts) <= 4 and all(words for words, _ in found):
                return " where " + _listed([f"{words} (at {place})" for words, place in found])
        return self.at(rows[chosen][0]) if cells == 1 else f" in {cells:,} of {total:,} cells"

    def _along(self, axis: str, rows: np.ndarray, chosen: np.ndarray) -> str:
        """The chosen rows as a range or a value or two of one axis, if they are that."""
        view, numbers = self.view, self.view.numbers(axis)
        codes = (view.factor(axis)[0] if numbers is None else numbers)[rows]
        inside, outside = np.unique(codes[chosen]), np.unique(codes[~chosen])
        if np.isnan(codes).any() or np.isin(inside, outside).any():
            return ""
        low, high = (view.text(axis, rows[np.argmax(codes == code)]) for code in inside[[0, -1]])
        if len(inside) > 1 and numbers is not None and not np.any((outside > inside[0]) & (outside < inside[-1])):
            ends = {(True, False): f"{axis} ≥ {low}", (False, True): f"{axis} ≤ {high}"}
            return ends.get((any(outside < inside[0]), any(outside > inside[-1])), f"{low} ≤ {axis} ≤ {high}")
        return f"{axis} = {' and '.join(dict.fromkeys([low, high]))}" if len(inside) <= 2 else ""

    def at(self, row: int) -> str:
        return f" at {self.view.describe(self.view.axes, row)}" if self.view.axes else ""

    def worst(self, rows: np.ndarray, chosen: np.ndarray, badness: np.ndarray) -> tuple[int, str]:
        """The worst of the chosen rows, and words that place it if they are several."""
        row = rows[chosen][np.argmax(np.nan_to_num(badness[chosen], nan=-np.inf))]
        component = f" for {self.view['target'][row]}" if self.view.is_component[row] else ""
        return row, component + (self.at(row) if len(np.unique(self.view.cell[rows[chosen]])) > 1 else "")

    def value(self, name: str, row: int) -> str:
        return with_mcse(self.view[name][row], self.view[f"{name}_mcse"][row])

    def about_each(self, sentences: Callable[[np.ndarray, str], Iterator[str]]) -> list[str]:
        """Estimators of which the same is true share a sentence. "a|b" is the verb for one, and for several."""
        said: dict[str, list[str]] = {}
        for rows in self.subjects:
            self._subject = rows
            for sentence in sentences(rows, self.view.bases[self.view.base[rows[0]]]):
                said.setdefault(sentence, []).append(self.view.series_name(rows[0]))
        result, self._subject = [], None
        for sentence, names in said.items():
            before, verbs, after = sentence.split(_UNDER)
            result.append(f"{before}{_listed(names)} {verbs.split('|')[len(names) > 1]}".rstrip() + after)
        return result

    def distrust(self, rows: np.ndarray, target: str) -> Iterator[str]:
        view, whole = self.view, self.view.coarsest(rows)
        of_rates = "The rates there describe only the others"
        for among, share_of, trouble, consequence in (
            (whole, self.share_of["failures"], "fails|fail\0", "The figures describe only the trials that succeeded"),
            (rows, self.without_interval, "gives|give\0 no interval", "Coverage there describes only the others"),
            (rows, self.share_of["missing_p_value"], "gives|give\0 no p-value", of_rates),
            (rows, self.share_of["malformed"], "gives|give\0 a malformed Estimate", of_rates),
        ):
            if (troubled := share_of[among] > FAILURE_SHARE).any():
                row, place = self.worst(among, troubled, share_of[among])
                size = f"up to {share_of[row]:.1%}" if place else f"{share_of[row]:.1%}"
                where = self.region(among, troubled)
                yield f"\0{trouble} for {target}{where}, in {size} of the trials{place}. {consequence}."
        if (few := self.few[rows]).any():
            row, place = self.worst(rows, few, view["kurtosis"][rows])
            middle = rounded(view["median_error"][row], view["iqr"][row] / 50, 2)
            middle += f", with an interquartile range of {rounded(view['iqr'][row], digits=3)}"
            instead = f" The median error{place} is {middle}." if view["iqr"][row] > 0 else ""
            yield (
                f"A few trials carry the variance of \0|\0 for {target}{self.region(rows, few)}: its moments may not "
                f"exist, or rest on rare events, so bias, variance, MSE and their MCSEs mean little.{instead}"
            )
        if (loose := view["verdict"][whole] == "too few trials").any():
            yield f"\0has|have\0 too few trials for a verdict on {target}{self.region(whole, loose)}."

    def bound(self, rows: np.ndarray, target: str) -> Iterator[str]:
        view, rows = self.view, self.view.coarsest(rows)
        verdict, efficiency = view["verdict"][rows], view["efficiency"][rows]
        if (chosen := verdict == "efficient").any():
            where = self.region(rows, chosen)
            yield f"\0attains|attain\0 the Cramér–Rao bound for {target}{where}, within Monte Carlo error."
        if (chosen := verdict == "inefficient").any():
            row, place = self.worst(rows, chosen, -efficiency)
            size = f"{'as low as ' if place else ''}{self.value('efficiency', row)}{place}"
            yield f"\0is|are\0 inefficient for {target}{self.region(rows, chosen)}: the efficiency is {size}."
        if (chosen := verdict == "below bound").any():
            yield (
                f"\0varies|vary\0 less than the bound for {target}{self.region(rows, chosen)}, which takes a bias that "
                "changes with the parameters, information that the bound does not count, or a log-likelihood that is "
                "not the model's."
            )

    def no_bound(self) -> Iterator[str]:
        view = self.view
        for rows in groups(view.base, view.every)[:_MOST_SUBJECTS]:
            rows = view.coarsest(rows)
            for part in view.split(["crlb_reason"], rows):
                are_tests = np.isnan(view["mae"][part]) & np.isfinite(view["rejection_rate"][part])
                if (reason := view["crlb_reason"][part[0]]) and not are_tests.all():
                    target = view.bases[view.base[part[0]]]
                    yield f"There is no bound for {target}{self.region(rows, np.isin(rows, part))}: {reason}."

    def bias(self, rows: np.ndarray, target: str) -> Iterator[str]:
        view = self.view
        has_scale = (view["empirical_se"][rows] > 0) | (view["verdict"][rows] == "biased")
        rows = rows[np.isfinite(view["bias_mcse"][rows]) & self.trusted[rows] & has_scale]
        bias, mcse, sd, truth = (view[name][rows] for name in ("bias", "bias_mcse", "empirical_se", "truth"))
        with np.errstate(all="ignore"):
            share = np.abs(bias) / sd
            large, real = is_biased(bias, mcse, sd, truth), is_biased(bias, mcse, 0 * sd, truth)
        if real.any():
            row, place = self.worst(rows, large if large.any() else real, np.where(sd > 0, share, np.abs(bias)))
            size = f"{self.value('bias', row)}"
            if (spread := view["empirical_se"][row]) > 0:
                size += f", or {rounded(abs(view['bias'][row]) / spread, digits=2)} standard deviations"
            ending = f"{'. The worst is' if place else ', by'} {size}{',' if place and ',' in size else ''}{place}."
            if large.any():
                yield f"\0is|are\0 biased for {target}{self.region(rows, large)}{ending}"
            else:
                yield f"\0has|have\0 a real but negligible bias for {target}{self.region(rows, real)}: at most {size}."
        elif len(rows) and np.all(SIGNIFICANT * mcse <= 2 * BIAS_SHARE * sd):
            yield f"\0shows|show\0 no bias for {target}."

    def least_mse(self) -> Iterator[str]:
        view = self.view
        usable = view.coarsest(view.every[np.isfinite(view["mse_mcse"]) & self.trusted])
        for rows in view.split(["target"], usable)[:_MOST_TARGETS]:
            series, cells = view.codes(view.series_axes(), rows), np.unique(view.cell[rows], return_inverse=True)[1]
            if not 0 < series.max() < _MOST_SUBJECTS:
                continue
            mse, mcse = np.full((2, series.max() + 1, cells.max() + 1), np.inf)
            mse[series, cells], mcse[series, cells] = view["mse"][rows], view["mse_mcse"][rows]
            alike: dict[int, list[int]] = {}
            for number in range(len(mse)):  # interval methods share a point estimate
                twin = next(other for other in range(number + 1) if np.allclose(mse[other], mse[number], 1e-5, 0))
                alike.setdefault(twin, []).append(number)
            names = [_listed([view.series_name(rows[np.argmax(series == i)]) for i in same]) for same in alike.values()]
            target, firsts = view["target"][rows[0]], [same[0] for same in alike.values()]
            if len(alike) == 1:
                yield f"For {target}, {names[0]} have the same MSE."
                continue
            order = np.argsort(mse[firsts], axis=0)[:2]
            (best, second), errors = (np.take_along_axis(array[firsts], order, 0) for array in (mse, mcse))
            compared = np.isfinite(second)
            paired = np.full(mse.shape, np.nan)  # against the reference, for which it is 0
            paired[series, cells] = view["mse_difference_mcse"][rows]
            pair = np.take_along_axis(paired[firsts], order, 0)
            noise = np.where(pair.min(axis=0) <= 1e-6 * pair.max(axis=0), pair.max(axis=0), np.hypot(*errors))
            clear = compared & (second - best > SIGNIFICANT * noise)
            cell_rows, parts = rows[np.unique(cells, return_index=True)[1]], []
            for number in np.unique(order[0][clear]):
                wins = clear & (order[0] == number)
                gains = 1 - best[wins] / second[wins]
                ends = (f"{rounded(100 * g, digits=3 if g > 0.985 else 2)}%" for g in (gains.min(), gains.max()))
                gain = " to ".join(dict.fromkeys(ends))
                parts.append(f"{names[number]}{self.region(cell_rows, wins)}, {gain} under the next best")
            if parts:
                rest = " Elsewhere the best two are too close to call." if np.any(compared & ~clear) else ""
                yield f"The least MSE for {target} is that of {'; and of '.join(parts)}.{rest}"
            elif compared.any():
                yield f"For {target}, the two least MSEs are too close to call."

    def coverage(self, rows: np.ndarray, target: str) -> Iterator[str]:
        view, level = self.view, self.view.level
        rows = rows[np.isfinite(view["coverage"][rows])]
        doubtful = self.failing[rows] | (self.without_interval[rows] > FAILURE_SHARE)
        rows = rows[~doubtful]
        exact = np.isfinite(view["exact_coverage"][rows])
        value = np.where(exact, view["exact_coverage"][rows], view["coverage"][rows])
        counted = view["trials"][rows] - view["failures"][rows] - np.nan_to_num(view["missing_interval"][rows])
        noise = np.where(exact, 1e-9, SIGNIFICANT * np.sqrt(level * (1 - level) / counted) + 1 / counted)
        short = level - value > noise
        large = short & (level - value > _COVERAGE_MATTERS)
        subject = f"The {level * 100:g}% intervals of \0|\0 for {target}"
        if short.any():
            row, place = self.worst(rows, large if large.any() else short, -value)
            known = view["exact_coverage"][row]
            least = f"exactly {known:.4f}" if np.isfinite(known) else self.value("coverage", row)
            verb = "under-cover" if large.any() else "fall short by under one point"
            where = self.region(rows, large if large.any() else short)
            yield f"{subject} {verb}{where}: the {'least ' if place else ''}coverage is {least}{place}."
        elif len(rows) and noise.max() < 0.03:
            is_generous = np.any(value - level > noise + _COVERAGE_MATTERS)
            generous = f", and cover up to {value.max():.1%}" if is_generous else ""
            yield f"{subject} keep their level{self.region(rows, ~short) if doubtful.any() else ''}{generous}."

    def normality(self, rows: np.ndarray, target: str) -> Iterator[str]:
        view = self.view
        rows = rows[np.isfinite(view["normal_distance"][rows]) & ~self.failing[rows]]
        gap, noise = view["normal_distance"][rows], 2 / np.sqrt(view["trials"][rows] - view["failures"][rows])
        lattice, sd = view.table.histograms["lattice"][rows], view["empirical_se"][rows]
        coarse = np.flatnonzero((lattice > sd) | (lattice > 0) & (np.abs(view["skewness"][rows]) > 0.3 + 6 * noise))
        counts = view.table.histograms["counts"][rows[coarse]]  # a continuity correction would flatter these
        gap[coarse] = np.maximum(gap[coarse], counts.max(axis=1, initial=0) / counts.sum(axis=1) / 2)
        good, bad = gap <= NORMAL_ENOUGH, gap > NORMAL_ENOUGH + noise
        subject = f"The normal approximation to \0|\0 for {target}"
        n = view["n"][rows].astype(float) if self._by_size else np.zeros(len(rows))
        beyond = n > n[~good].max(initial=-np.inf)
        if len(rows) and good.all():
            yield f"{subject} is good{self.region(rows, good)}."
        elif beyond.any():
            yield f"{subject} is good from n = {view.text('n', rows[beyond][np.argmin(n[beyond])])} on."
        elif bad.any():
            last = bad & (n == n[bad].max())
            row, _ = self.worst(rows, last, gap)
            size = f"{gap[rows == row][0]:.2f}{self.at(row)}"
            yield f"{subject} is poor{self.region(rows, bad)}: the distribution functions differ by {size}."

    def rate(self, rows: np.ndarray, target: str) -> Iterator[str]:
        """The slope of log MSE over the upper half of the sizes, in each cell of the other axes."""
        view, slopes = self.view, []
        rows = view.coarsest(rows)
        rows = rows[self.trusted[rows] & (view["mse"][rows] > 0)]
        lines = view.split([*view.independent(view.axes, rows, ["n"]), "target"], rows) if self._by_size else []
        for line in lines[:: len(lines) // 100 + 1]:
            line = line[np.argsort(view["n"][line])][min(len(line) // 2, max(len(line) - 3, 0)) :]
            if len(line) >= 3:
                x = np.log(view["n"][line])
                weights = (x - x.mean()) / np.sum((x - x.mean()) ** 2)
                error = np.linalg.norm(weights * view["mse_mcse"][line] / view["mse"][line])
                if error < 0.05:
                    slopes.append((weights @ np.log(view["mse"][line]), error))
        if slopes:
            values, errors = np.array(slopes).T
            if np.all(np.abs(values) <= 0.02 + SIGNIFICANT * errors):
                yield f"The MSE of \0|\0 for {target} does not fall with n."
                return
            agree = np.all(np.abs(values - values.mean()) <= 0.01 + SIGNIFICANT * errors)
            ends = [values.mean()] if agree else [values.min(), values.max()]
            powers = " to ".join(f"n^{round(end, 2) + 0:.2f}".replace("-", "−") for end in ends)
            yield f"At the larger sizes, the MSE of \0|\0 for {target} goes as {powers}{'' if agree else ', by cell'}."

    def topics(self) -> list[Topic]:
        partial = [note] if (note := self.view.table.partial_note) else []
        found = {
            "Take care": [*partial, *self.about_each(self.distrust)],
            "The bound": [*self.about_each(self.bound), *self.no_bound()],
            "Bias": self.about_each(self.bias),
            "Least MSE": list(self.least_mse()),
            "Intervals": self.about_each(self.coverage),
            "Normality": self.about_each(self.normality),
            "Rate": self.about_each(self.rate),
        }
        return [Topic(title, sentences) for title, sentences in found.items() if sentences]
