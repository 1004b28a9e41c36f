"""What a run knows, and a results file keeps. Imports no Numba."""

from estilab.records.about import (
    About,
    BUILT_IN,
    UNKNOWN_ARE,
    Code,
    Completion,
    Fingerprint,
    Json,
    STORED_AS,
    SavedVariant,
)
from estilab.records.about import SIDES, Settings, TARGET_CODE, of_target, target_of
from estilab.records.rows import BOUNDED, EXACT, NO_THEORY, Rows, as_column, as_text, objects, put
from estilab.records.state import State
from estilab.records.theory import Theory, line_ids
from estilab.records.trials import Trials
