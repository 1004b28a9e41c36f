"""All that extends Numba or reaches into it: its cache, our types, and users' code."""

from estilab.compiler.cache import kernel, renamed
from estilab.compiler.calls import fetch, leave_if
from estilab.compiler.lanes import LANES, Lanes, MAX_LANES, REALS, WORDS, as_reals, count, every_lane, floor, fma
from estilab.compiler.lanes import mask_bits, maximum, minimum, multiply_halves, popcount, reals, sqrt, total, where
from estilab.compiler.lanes import any_lane, words
from estilab.compiler.maths import ONE_BITS, exp, log, to_reals, to_words, x_log_ratio
from estilab.compiler.memory import LANE_ARRAY, LaneArray, address_of, lane_array, local_record
from estilab.compiler.memory import Floats, Ints, Pointer, Record, address, aligned, array_start, call, floats, gather
from estilab.compiler.memory import ints, keep_alive, lanes_below, load, load_padded, local, offset, pointer_cast, store
from estilab.compiler.options import OPTIONS, by_type, compiled_form, emitted, held_as, inline, jitable, lean, processor
from estilab.compiler.options import unoptimised
