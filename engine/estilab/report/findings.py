"""What the table shows, in sentences. A difference within 4.5 MCSE is noise, and is never one."""

from collections.abc import Iterator

import numpy as np

from estilab.measures import OWN_TRUTH_REASON
from estilab.report.bounds_findings import BoundsFindings
from estilab.report.numbers import rounded
from estilab.report.tables import notes_on_trials
from estilab.report.wording import MOST_SUBJECTS, Topic, listed
from estilab.results.verdicts import BIAS_SHARE, FAILURE_SHARE, SIGNIFICANT, is_biased

NORMAL_ENOUGH = 0.02  # the largest gap between the two distribution functions
_COVERAGE_MATTERS = 0.01
_MOST_TARGETS = 8


class Findings(BoundsFindings):
    def distrust(self, rows: np.ndarray, target: str) -> Iterator[str]:
        view, whole = self.view, self.view.coarsest(rows)
        of_rates = "The rates there describe only the others"
        for among, share_of, trouble, consequence in (
            (whole, self.share_of["failures"], "fails|fail\0", "The figures describe only the trials that succeeded"),
            (whole, self.share_of["left_out"], "is|are\0 left out", "Another estimator failed those"),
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

    def bias(self, rows: np.ndarray, target: str) -> Iterator[str]:
        view = self.view
        has_scale = (view["empirical_se"][rows] > 0) | (view["verdict"][rows] == "biased")
        rows = rows[np.isfinite(view["bias_mcse"][rows]) & self.trusted[rows] & has_scale]
        bias, mcse, sd, truth = (view[name][rows] for name in ("bias", "bias_mcse", "empirical_se", "truth"))
        with np.errstate(all="ignore"):
            share = np.abs(bias) / sd
            large, real = is_biased(bias, mcse, sd, truth), is_biased(bias, mcse, 0 * sd, truth)
            given = is_biased(view["bias_given_draw"][rows], view["bias_given_draw_mcse"][rows], sd, truth)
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
        elif len(rows) and np.all(SIGNIFICANT * mcse <= 2 * BIAS_SHARE * sd) and not given.any():
            yield f"\0shows|show\0 no bias for {target}."
        if (given := given & ~large).any():
            row, place = self.worst(rows, given, np.abs(view["bias_given_draw"][rows]) / sd)
            is_drawn = np.isnan(view["truth"][row]) and view["crlb_reason"][row] != OWN_TRUTH_REASON
            what = f"the true {target}" if is_drawn else "what is drawn"
            yield (
                f"\0is|are\0 biased for {target} given {what}{self.region(rows, given)}: "
                f"by {self.value('bias_given_draw', row)} in a fifth of the draws{place}."
            )

    def hits(self, rows: np.ndarray, target: str) -> Iterator[str]:
        view = self.view
        if len(rows := rows[np.isfinite(view["hit_rate"][rows]) & view.is_whole[rows]]):
            ends = dict.fromkeys(rows[[np.argmin(view["hit_rate"][rows]), np.argmax(view["hit_rate"][rows])]])
            shares = " to ".join(f"{view['hit_rate'][row]:.1%}{self.at(row)}" for row in ends)
            margin = view.setting("margin", target)
            yield (
                f"The share of trials in which \0has|have\0 all of {target} within {margin:g} "
                f"is {'from ' * (len(ends) > 1)}{shares}."
            )

    def outputs(self, rows: np.ndarray, target: str) -> Iterator[str]:
        view = self.view
        if len(rows := rows[view.is_output[rows] & np.isfinite(view["mean"][rows])]):
            ends = {
                self.value("mean", row): row
                for row in rows[[np.argmin(view["mean"][rows]), np.argmax(view["mean"][rows])]]
            }
            span = " to ".join(text + (self.at(row) if len(ends) > 1 else "") for text, row in ends.items())
            yield f"The mean {target} of \0|\0 is {'from ' * (len(ends) > 1)}{span}."

    def least_mse(self) -> Iterator[str]:
        view = self.view
        usable = view.coarsest(view.every[np.isfinite(view["mse_mcse"]) & self.trusted])
        for rows in view.split(["target"], usable)[:_MOST_TARGETS]:
            series, cells = view.codes(view.series_axes(), rows), np.unique(view.cell[rows], return_inverse=True)[1]
            if not 0 < series.max() < MOST_SUBJECTS:
                continue
            mse, mcse = np.full((2, series.max() + 1, cells.max() + 1), np.inf)
            mse[series, cells], mcse[series, cells] = view["mse"][rows], view["mse_mcse"][rows]
            alike: dict[int, list[int]] = {}
            for number in range(len(mse)):  # interval methods share a point estimate
                twin = next(other for other in range(number + 1) if np.allclose(mse[other], mse[number], 1e-5, 0))
                alike.setdefault(twin, []).append(number)
            names = [listed([view.series_name(rows[np.argmax(series == i)]) for i in same]) for same in alike.values()]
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
        for level in np.unique(self.view.levels[rows]).tolist():
            self._subject = rows[self.view.levels[rows] == level]
            yield from self._coverage_at(self._subject, target, level)

    def _coverage_at(self, rows: np.ndarray, target: str, level: float) -> Iterator[str]:
        view = self.view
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
        rows = rows[np.isfinite(view["normal_distance"][rows]) & ~self.failing[rows] & ~view.is_output[rows]]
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
            "Messages": notes_on_trials(self.view.table),
            "Outputs": self.about_each(self.outputs),
            "Within margin": self.about_each(self.hits),
            "The bound": self.on_bounds(),
            "Bias": self.about_each(self.bias),
            "Least MSE": list(self.least_mse()),
            "Intervals": self.about_each(self.coverage),
            "Normality": self.about_each(self.normality),
            "Rate": self.about_each(self.rate),
        }
        return [Topic(title, sentences) for title, sentences in found.items() if sentences]
