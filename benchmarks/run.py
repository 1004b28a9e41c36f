"""Run each workload beside its peers, and print the ratios as Markdown. Run nothing else meanwhile.

    python benchmarks/run.py [headline] [laws] [regressions] [studies] [bounds] [libraries] [costs] [matrix]

With no names it runs them all. It exits with status 1 if a floor is missed.
"""

import sys

import bounds
import costs
import fitting
import headline
import laws
import matrix
import regressions
import studies
import timing
from estilab.compiler.options import processor

PARTS = {
    "headline": lambda: timing.print_table(headline.workloads()),
    "laws": laws.print_tables,
    "regressions": regressions.print_tables,
    "studies": studies.print_table,
    "bounds": bounds.print_tables,
    "libraries": lambda: timing.print_table(fitting.against_libraries(), repeats=2),
    "costs": costs.print_table,
    "matrix": lambda: timing.print_table(matrix.workloads(), repeats=2),
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"unknown part {unknown.pop()!r}: choose from {', '.join(PARTS)}")
    print(f"Trials a second on {timing.THREADS} cores, with code for the processor {processor()[1]}.")
    missed = []
    for part in sys.argv[1:] or PARTS:
        print(f"\n## {part}\n")
        missed += PARTS[part]()
    sys.exit(f"\nUnder the floor: {'; '.join(missed)}" if missed else 0)
