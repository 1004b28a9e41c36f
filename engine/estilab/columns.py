"""The names of the results table's columns."""

IDENTITY = ("estimator", "target", "truth", "trials", "failures")
RATES = ("coverage", "miss_rate", "rejection_rate", "bias_eliminated_coverage")
MEASURES = (  # each has a column <name>_mcse
    *("bias", "relative_bias", "variance", "empirical_se", "mse", "rmse", "mae", "coverage", "width"),
    *("model_se", "se_ratio", "efficiency", "miss_rate", "rejection_rate", "relative_precision"),
    *("mse_difference", "kl", "kl_finite", "kl_infinite_rate", "log_loss", "biased_bound"),
    *("bias_eliminated_coverage", "least_eigenvalue", "iterations"),
)
DESCRIPTIONS = (
    *("crlb", "mean", "skewness", "kurtosis", "normal_distance", "bound_distance", "verdict"),
    *("median_error", "iqr", "missing_se", "missing_interval", "missing_p_value", "malformed"),
    *("not_converged", "warnings", "crlb_reason"),
)
FIGURE_KINDS = (
    *("variance", "mse", "rmse", "efficiency", "bias", "decomposition", "coverage", "width", "mae"),
    *("miss_rate", "rejection_rate", "kl", "iterations", "failures", "normal_distance", "measure"),
    *("histogram", "qq", "heatmap", "nested_loop", "lollipop", "zip", "ellipse", "convergence"),
)
_FILE_NAMES = ("row", "histograms", "kept_trials", "first_failures", "resume_state")
BUILT_IN = "built in"  # in place of a fingerprint of code
TARGET_CODE = "the code of target "  # starts the name of a setting that one of two like runs may lack
NO_THEORY, BOUND, EXACT = range(3)  # how far a row's theory has come


def is_reserved(name: str) -> bool:
    """Whether a parameter, option or loss of this name would collide with the table or its file."""
    name = name.lower()
    known = (*IDENTITY, *MEASURES, *DESCRIPTIONS, *_FILE_NAMES)
    return name in known or name.endswith("_mcse") or name.removeprefix("exact_") in MEASURES
