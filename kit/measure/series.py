"""One metric of a candidate against the baseline, pair by pair, and what may be concluded from it."""

import math
import statistics
from dataclasses import dataclass, field, replace

from kit.measure import stats
from kit.measure.sampling import FIRST_TURN_FACTOR, Reading
from kit.measure.stats import Estimate
from kit.record import METRICS, is_rate

GROSS = 0.1  # A gap between the mean and the typical block that a noisy host does not explain.


@dataclass(frozen=True)
class PairFigures:
    """One pair of processes."""

    typical: float  # This and the next are log ratios.
    mean: float
    blocks: int
    level: float  # The baseline's typical value.
    mean_level: float
    rounding: tuple[float, float]  # The factors by which printed digits leave the ratio open, down and up.
    turns: float
    block_variance: float | None


@dataclass(frozen=True)
class Finding:
    estimate: Estimate  # With the allowance for rounding.
    measured: Estimate  # Without it.
    typical: float
    mean: float | None = None  # Its ratio, where it tells another story than the typical block.
    by_mean: bool = False  # It does so beyond doubt, and the estimate is the mean's.

    @property
    def in_doubt(self) -> bool:
        return self.mean is not None and not self.by_mean


@dataclass
class Series:
    metric: str
    unit: str
    alpha: float  # Zero for a quantity that does not vary.
    margin: float
    fail_above: float | None = None
    pairs: list[PairFigures] = field(default_factory=list)
    _found: Finding | None = None
    _found_at: int = 0  # The number of pairs then.

    def add(self, baseline: Reading, candidate: Reading) -> None:
        old, new = baseline.values[self.metric], candidate.values[self.metric]
        average = statistics.harmonic_mean if is_rate(self.unit) else statistics.fmean
        mean, variance = math.log(average(new) / average(old)), None
        lead = candidate.place - baseline.place
        if METRICS[self.metric].counts_every_call:
            typical = mean
        elif len(old) == len(new):
            typical = stats.typical_log_ratio(old, new, lead)
            variance = stats.block_variance(old, new, lead) if lead and len(old) >= 4 else None
        else:
            typical = math.log(statistics.median(new) / statistics.median(old))
        off_old, off_new = (
            0 if METRICS[self.metric].unit else each.rounding for each in (baseline, candidate)
        )
        rounding = (1 - off_new) / (1 + off_old), (1 + off_new) / (1 - off_old)
        levels = statistics.median(old), average(old)
        self.pairs.append(PairFigures(typical, mean, len(old), *levels, rounding, baseline.turns, variance))
        if len(self.pairs) > 1.03 * self._found_at:  # Among hundreds, one more is not worth a new interval.
            self._found = None

    def catch_up(self) -> None:
        if self._found_at < len(self.pairs):
            self._found = None

    @property
    def found(self) -> Finding:
        if not self._found:
            self._found, self._found_at = self._find(), len(self.pairs)
        return self._found

    def _find(self) -> Finding:
        if not self.alpha:
            exact = Estimate.around(self.pairs[0].typical)
            return Finding(exact, exact, exact.ratio)
        typical = stats.estimate([each.typical for each in self.pairs], self.alpha)
        found = Finding(self._rounded(typical), typical, typical.ratio)
        if (suspect := self._disagreeing_mean(typical.ratio)) is None:
            return found
        mean = stats.estimate([each.mean for each in self.pairs], self.alpha)
        is_apart = mean.low and mean.high and not mean.low <= typical.ratio <= mean.high
        if is_apart and self._matters(mean.ratio, typical.ratio):
            return Finding(self._rounded(mean), mean, typical.ratio, mean.ratio, by_mean=True)
        return replace(found, mean=suspect)

    def _disagreeing_mean(self, typical: float) -> float | None:
        """The ratio of total times, if it differs from the typical one by more than chance easily gives."""
        means, blocks = [each.mean for each in self.pairs], [each.blocks for each in self.pairs]
        if len(means) < 3:
            return None
        mean = math.exp(statistics.fmean(means, blocks))
        error = statistics.stdev(means) / math.sqrt(len(means))
        is_steady = abs(statistics.fmean(means) - math.log(typical)) > 2 * error
        gap = statistics.fmean([each.mean - each.typical for each in self.pairs], blocks)
        return mean if (is_steady or abs(gap) > GROSS) and self._matters(mean, typical) else None

    def _matters(self, mean: float, typical: float) -> bool:
        gap = abs(math.log(mean / typical))
        if gap > max(GROSS, self.margin, abs(math.log(typical)) / 4):
            return True
        return gap > self.margin / 2 and self._parts(mean, typical)

    def _parts(self, one: float, other: float) -> bool:
        """Whether an end of the margin, or the limit, lies between two ratios."""
        lines = filter(None, (1 - self.margin, 1 + self.margin, self.limit))
        return any(min(one, other) < line < max(one, other) for line in lines)

    def _rounded(self, estimate: Estimate) -> Estimate:
        down, up = map(statistics.median, zip(*(each.rounding for each in self.pairs), strict=True))
        return estimate.widened(down, up)

    @property
    def limit(self) -> float | None:
        return 1 / self.fail_above if self.fail_above and is_rate(self.unit) else self.fail_above

    @property
    def verdict(self) -> stats.Verdict:
        if self.found.in_doubt and self._parts(self.found.mean or 1, self.found.typical):
            return "inconclusive"
        return stats.verdict(self.found.estimate, self.margin)

    @property
    def lacks_digits(self) -> bool:
        """Whether the rounding of printed values would forbid a verdict even with no noise at all."""
        noiseless = Estimate.around(math.log(self.found.estimate.ratio))
        if not stats.is_decided(noiseless, self.margin, self.limit):
            return False
        return not stats.is_decided(self._rounded(noiseless), self.margin, self.limit)

    def is_settled(self, *, narrow: bool) -> bool:
        """The stopping rule. With `narrow`, a verdict is not enough: the interval must tell the size too."""
        found = self.found
        if found.in_doubt:
            return False
        is_decided = stats.is_decided(found.estimate, self.margin, self.limit)
        if stats.is_narrow(found.measured, self.margin):
            return is_decided or self.lacks_digits
        return is_decided and not narrow

    @property
    def straddles_limit(self) -> bool:
        if self.limit is None:
            return False
        return (self.found.estimate.low or 0) <= self.limit < (self.found.estimate.high or math.inf)

    @property
    def level(self) -> float:
        levels = (each.mean_level if self.found.by_mean else each.level for each in self.pairs)
        return statistics.geometric_mean(levels)

    def pairs_needed(self) -> int | None:
        logs = [each.typical for each in self.pairs]
        return stats.pairs_needed(logs, self.found.measured, self.alpha, self.margin, self.limit)

    def turn_factor(self) -> float:
        """From how much blocks vary within a pair, and how much more than that the pairs vary."""
        known = [(each.block_variance, each.turns) for each in self.pairs if each.block_variance is not None]
        if len(known) < 4:
            return FIRST_TURN_FACTOR
        centre = math.log(self.found.typical)
        total = (1.48 * statistics.median(abs(each.typical - centre) for each in self.pairs)) ** 2
        between = total - statistics.fmean(variance for variance, _ in known)
        return stats.turn_factor(statistics.fmean(variance * turns for variance, turns in known), between)
