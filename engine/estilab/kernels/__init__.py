"""Streams, stages and the trial loop. Knows no model."""

from estilab.kernels.arguments import ARRAY_HEADER, Columns, Outputs, Sink, argument_type, component, readers
from estilab.kernels.block import Block, FIELD, FIELDS, KEY, NAMED, Output, STAGE, Step, forget_steps, inner, log_step
from estilab.kernels.block import output, run_inner, series, steps_noted
from estilab.kernels.streams import Source, Stream
