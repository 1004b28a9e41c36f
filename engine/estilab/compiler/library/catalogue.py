"""Imports each module that registers compiled forms."""

from estilab.compiler.library import (  # noqa: F401
    arrangements,
    descriptive,
    distributions,
    histograms,
    matrices,
    python_builtins,
    quantiles,
    rank_tests,
    reductions,
    scalar_search,
    sorting,
    special,
    special_sums,
    stacking,
    t_tests,
    vector_draws,
)
