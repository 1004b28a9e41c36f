"""The results table's columns. Those of measures and bounds come from their registries."""

from estilab.bounds import BOUNDS
from estilab.measures import MEASURES, Column

_GAP = "The largest gap between the distribution functions."
MEASURED = {column.name: name for name, measure in MEASURES.items() for column in measure.columns}  # with an MCSE
COLUMNS = {column.name: column for measure in MEASURES.values() for column in measure.columns} | {
    "failures": Column("failures", "share of failed trials", "Failures"),
    "root_crlb": Column("root_crlb", "√CRLB", scale="log"),
    "normal_distance": Column(
        "normal_distance", "distance from the normal", "Distance from the normal", _GAP, scale="log"
    ),
}
IDENTITY = ("estimator", "target", "truth", "trials", "failures")
DESCRIPTIONS = (
    *(name + part for name in BOUNDS for part in ("", "_reason", "_given")),
    *(name for bound in BOUNDS.values() for name in bound.beside),
    "root_crlb",
    *("skewness", "kurtosis", "normal_distance", "bound_distance", "verdict", "median_error", "iqr"),
    *("missing_se", "missing_interval", "missing_p_value", "malformed", "not_converged", "left_out", "warnings"),
)
FIGURE_KINDS = (
    *(name for name, column in COLUMNS.items() if column.heading),
    *("measure", "decomposition", "histogram", "qq", "heatmap", "nested_loop", "lollipop", "zip", "ellipse"),
    "convergence",
)
_FILE_NAMES = ("row", "histograms", "kept_trials", "first_failures", "first_messages", "named_arrays", "resume_state")


def column_of(name: str) -> Column:
    return COLUMNS.get(name) or (Column(name, BOUNDS[name].label, scale="log") if name in BOUNDS else Column(name))


def is_reserved(name: str) -> bool:
    """Whether a parameter, option or loss of this name would collide with the table or its file."""
    name = name.lower()
    known = (*IDENTITY, *DESCRIPTIONS, *_FILE_NAMES)
    return name in known or name.endswith("_mcse") or name.removeprefix("exact_") in MEASURED
