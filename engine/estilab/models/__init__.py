"""The Model and Estimator interface, and the built-in models: one file each."""

from estilab.models.interface import COUNT, Estimator, FRACTION, Formula, MAX_N, Model, NON_NEGATIVE, POSITIVE
from estilab.models.interface import PROBABILITY, Parameter, REAL, STOPPING, Target, load_model
from estilab.models.parts import Divergence, Information, Likelihood, Rules, Sampler, Statistic, Support
