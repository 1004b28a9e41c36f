"""Quicker compilation of the helpers that a kernel calls.

Numba optimises and assembles every function by itself, and then again within each of its callers, at every depth. Here
a function that is only ever linked into others waits, and the kernel is optimised whole. Numba also compiles a helper
anew for each set of its callers' options. Here only those that it inherits count.
"""

import gc
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary, RuntimeLinker
from numba.core.compiler import Flags
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import _OverloadFunctionTemplate

_ENVIRONMENT = "NumbaEnv"  # in the name of a global, through which a function reaches Python's objects
_INHERITED = ("nrt", "fastmath", "error_model", "forceinline")
_numbas_get_impl = _OverloadFunctionTemplate._get_impl


class _Library(JITCodeLibrary):
    """It is finished when its address or its object code is first asked for."""

    _waits = False
    _needs_python = False

    def add_ir_module(self, module: Any) -> None:
        text = cgutils.normalize_ir_text(str(module))
        self._needs_python |= any(_ENVIRONMENT in line for line in text.splitlines() if not line.startswith("@"))
        parsed = binding.parse_assembly(text)
        parsed.name = module.name
        self.add_llvm_module(parsed)

    def _optimize_functions(self, module: Any) -> None:
        """As Numba's, which also sets up passes for each declaration."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        is_recursive = any(x.name.startswith(RuntimeLinker.PREFIX) for x in self._final_module.global_variables)
        self._waits = not (self._needs_python or is_recursive)
        if not self._waits:
            self._optimise()

    def _finalize_final_module(self) -> None:
        self._finalized = True
        if not self._waits:
            super()._finalize_final_module()

    def _optimise(self) -> None:
        if not getattr(self._codegen, "keeps_loops", False):
            super()._optimize_final_module()
            return
        for level in (0, 3):  # as Numba does: the first only inlines, so that more counts of references can be pruned
            tuning = binding.create_pipeline_tuning_options(speed_level=level)
            tuning.loop_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False
            builder = binding.create_pass_builder(self._codegen._tm, tuning)
            passes = builder.getModulePassManager()
            passes.add_refprune_pass()
            passes.run(self._final_module, builder)

    def finish(self) -> None:
        if self._waits:
            self._waits = False
            self._optimise()
            super()._finalize_final_module()

    def get_pointer_to_function(self, name: str) -> int:
        if self._waits and any(function.name == name for function in self.get_defined_functions()):
            self.finish()
        return super().get_pointer_to_function(name)

    def serialize_using_object_code(self) -> Any:
        self.finish()
        return super().serialize_using_object_code()


def _inherited(caller: Flags | None, own: Collection[str] = ()) -> Flags:
    """What a function takes from its caller, beside its `own` options."""
    flags = Flags()
    flags.nrt = True
    for name in _INHERITED if caller else ():
        if name not in own and f"_{name}" not in own:
            setattr(flags, name, getattr(caller, name))
    return flags


def _get_impl(template: Any, arguments: Any, keywords: Any) -> Any:
    with ConfigStack().enter(_inherited(ConfigStack.top_or_none(), template._jit_options)):
        return _numbas_get_impl(template, arguments, keywords)


@contextmanager
def building_kernel(keeps_loops: bool) -> Iterator[None]:
    """Hold the compiler's lock meanwhile, so that no one else's code is compiled this way.

    A kernel `keeps_loops` as written if they are short or on lanes already, since unrolling those only slows them.
    """
    context = cpu_target.target_context
    codegen, collects = context.codegen(), gc.isenabled()
    outer = vars(codegen).get("keeps_loops")  # None unless another kernel links this one

    def set_env(name: str, environment: Any) -> None:
        if codegen._engine.is_symbol_defined(name):
            type(codegen).set_env(codegen, name, environment)

    rtsys.initialize(context)
    codegen._library_class, codegen.set_env, _OverloadFunctionTemplate._get_impl = _Library, set_env, _get_impl
    codegen.keeps_loops = keeps_loops
    gc.disable()  # nearly all that Numba makes lives on
    try:
        with ConfigStack().enter(_inherited(None)):  # or it would inherit the options of a kernel that links it
            yield
    finally:
        codegen.keeps_loops = outer
        if outer is None:
            del codegen._library_class, codegen.set_env
            _OverloadFunctionTemplate._get_impl = _numbas_get_impl
        if collects:
            gc.enable()
