"""Stages that run a function on LANES trials at a time: samplers, formulas and seeding."""

from numba import types

from estilab.compiler.cache import Kernel, identity, kernel
from estilab.compiler.calls import fetch, fetch_again
from estilab.compiler.estimate_type import EstimateType
from estilab.compiler.lanes import LANES, REALS, Lanes, as_reals, lane_numbers, where
from estilab.compiler.memory import offset, store
from estilab.compiler.options import by_type, inline
from estilab.estimates import Estimate
from estilab.functions import Function
from estilab.kernels.arguments import Columns, Outputs, put_estimate, readers
from estilab.kernels.block import FIELD, KEY, STAGE, TWEAK, Block, Step, series
from estilab.kernels.streams import SEEDED_AHEAD, Stream, new_stream, new_streams, seed
from estilab.tally import ESTIMATED, FAILED

_ITERATIONS, _UNCONVERGED, _STATUS = (FIELD[name] for name in ("iterations", "unconverged", "status"))


@by_type
def _put(out: types.Type, result: types.Type, z: types.Type) -> Function:
    """Write a function's result: an Estimate, lanes, a tuple of lanes, or nothing."""

    def in_turn(out: Columns, result: tuple[Lanes, ...], z: float) -> None:
        for i in range(len(result)):
            store(out.start, i * out.stride, result[i])

    def closed_form(out: Columns, result: Estimate, z: float) -> None:
        put_estimate(Outputs(out.start, out.stride, z), 0, result)

    def iterated(out: Columns, result: Estimate, z: float) -> None:
        put_estimate(Outputs(out.start, out.stride, z), 0, result)
        store(out.start, _ITERATIONS * out.stride, result.iterations)
        store(out.start, _UNCONVERGED * out.stride, 1 - result.converged)
        store(out.start, _STATUS * out.stride, where(result.converged > 0.0, ESTIMATED, FAILED))

    if isinstance(result, EstimateType):
        return iterated if result.members["iterations"] == REALS else closed_form
    if isinstance(result, types.BaseTuple):
        return in_turn
    if result == types.none:
        return lambda out, result, z: None
    return lambda out, result, z: store(out.start, 0, result)


def lane_stage(function: Function, kinds: tuple[str, ...]) -> Kernel:
    """`function` must belong to this package, whose sources the cache watches."""

    def build() -> Function:
        read, reread = fetch(readers(kinds)), fetch_again(readers(kinds))
        formula, draws, has_outputs = inline(function), "stream" in kinds, "out" in kinds

        def stage(block: Block, step: Step) -> int:
            stream, seeded, run_bits = new_stream(), new_streams(), step.run_bits
            key, tweak, skip = block.cell[KEY] ^ step.salt, block.cell[TWEAK], block.first - block.at
            out, stride, z, end = series(block, step.out), block.stride, step.z, block.at + block.count
            if has_outputs:  # whose reader takes it from there. Storing it slows a sampler by a tenth
                block.z = z
            given = read(block, step.slots, block.at, stream)
            for start in range(block.at, end, SEEDED_AHEAD * LANES):
                groups = min((end - start + LANES - 1) // LANES, SEEDED_AHEAD)
                if draws:
                    for group in range(0, groups, 2):  # in a loop of its own, to spare registers
                        trials = lane_numbers(skip + start + group * LANES)
                        seed(offset(seeded, 4 * group), key, tweak, trials >> run_bits, (trials + LANES) >> run_bits)
                for group in range(groups):
                    if draws:
                        for i in range(4):
                            stream[i] = seeded[4 * group + i]
                    at = start + group * LANES
                    _put(Columns(offset(out, at), stride, 0), formula(*reread(block, step.slots, at, given)), z)
            return 0

        return stage

    return kernel(("lanes", identity(function), kinds), build, STAGE)


def seeds(stream: Stream) -> tuple[Lanes, ...]:
    """The four words that start an `rng`."""
    return as_reals(stream[0]), as_reals(stream[1]), as_reals(stream[2]), as_reals(stream[3])
