"""Compares two programs on a machine whose speed drifts, by the ratios of runs that stand next to each other."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

Figures = dict[str, float]

# Student's t for 95%, by the count of pairs. A count between two takes the wider.
CRITICAL_T = {3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45, 9: 2.31, 11: 2.23, 15: 2.14, 21: 2.09}
LEAST_PAIRS = min(CRITICAL_T)


@dataclass
class Series:
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)

    def logs(self) -> list[float]:
        return [math.log(our / their) for our, their in zip(self.ours, self.theirs, strict=True)]

    def ratio(self) -> float:
        return math.exp(statistics.mean(self.logs()))

    def reach(self) -> float:
        """The ratio's 95% interval is that many times higher and lower."""
        logs = self.logs()
        critical = CRITICAL_T[max(count for count in CRITICAL_T if count <= len(logs))]
        return math.exp(critical * statistics.stdev(logs) / math.sqrt(len(logs)))

    def __str__(self) -> str:
        ratio, reach = self.ratio(), self.reach()
        medians = f"{statistics.median(self.ours):10.2f}{statistics.median(self.theirs):10.2f}"
        return f"{medians}{ratio:8.3f} ({ratio / reach:.3f} to {ratio * reach:.3f}){len(self.ours):4} pairs"


class Pairs:
    def __init__(self, ours: Callable[[], Figures], theirs: Callable[[], Figures]) -> None:
        self.ours, self.theirs, self.count = ours, theirs, 0
        self.series: dict[str, Series] = defaultdict(Series)

    def add(self, pairs: int = 1) -> "Pairs":
        for _ in range(pairs):
            # Each goes first in every other pair, so that neither gains from its place.
            if self.count % 2 == 0:
                our, their = self.ours(), self.theirs()
            else:
                their, our = self.theirs(), self.ours()
            self.count += 1
            for name, value in their.items():
                self.series[name].ours.append(our[name])
                self.series[name].theirs.append(value)
        return self

    def reach(self) -> float:
        return max(series.reach() for series in self.series.values())
