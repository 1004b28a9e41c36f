"""The exponential law."""

from math import inf

from estilab.compiler import Lanes, exp, inline
from estilab.compiler.maths import log_positive
from estilab.kernels import Source, Stream
from estilab.laws.family import HALF_LINE, Family, Final, Triangle, Values
from estilab.laws.formulas import from_survival, given, log_share
from estilab.laws.jets import Value
from estilab.laws.uniform import uniform


def log_density(z: Value) -> Value:
    return -z


def tails(z: Value) -> tuple[Value, Value]:
    return from_survival(-z)


def quantile(p: Value, q: Value) -> Value:
    return -log_share(q, p)


def information() -> Triangle:
    return [[inf], [0, 1]]


def moments() -> Values:
    return 1.0, 1.0


def start(x: Value, loc: Value, scale: Value) -> Values:
    loc = given(loc, x.min())
    return Final(loc), (x - loc).mean()


@inline
def exponential(stream: Stream) -> Lanes:
    return -log_positive(uniform(stream))


@inline
def root_of_uniform(stream: Stream, degree: float) -> Lanes:
    """U^(1/degree), which is 0 where floats run out."""
    return exp(-exponential(stream) / degree)


@inline
def draw(source: Source) -> Lanes:
    return exponential(source.stream)


family = Family("expon", {}, HALF_LINE, log_density, tails, quantile, information, moments, start, draw, rough=("loc",))
