"""Streams, samplers, stages and the trial loop. Knows no model."""

from estilab.kernels.arguments import ARRAY_HEADER, Columns, Outputs, Sink, argument_type, component, readers
from estilab.kernels.block import Block, FIELD, FIELDS, KEY, NAMED, Output, STAGE, Step, forget_steps, inner, log_step
from estilab.kernels.block import output, run_inner, series, steps_noted
from estilab.kernels.continuous import normal_pair, root_of_uniform, standard_cauchy, standard_gamma, uniform
from estilab.kernels.counts import LAW_SIZE, bernoulli_bits, binomial, draw_count, poisson_law
from estilab.kernels.streams import Stream
