"""The stages of the compilers that are driven from Python, and the names of their compilations."""

from __future__ import annotations

from _thread import _local

from _actprof_actions import Action, Input, unique
from _actprof_wrap import Wrapped, wrap_attribute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from _actprof_wrap import Around, Steps

# What an autotuner varies, with the value that goes without saying.
TRITON_OPTIONS = {"num_warps": None, "num_stages": None, "num_ctas": 1, "maxnreg": None}


class ThreadState(_local):
    triton_stage: Action | None = None
    is_tracing = False
    # The function that JAX traced last, and its input. Lowering follows at once if it follows at all.
    traced = ("", "")


thread = ThreadState()


def phase(name: str) -> Around:
    def around(*_: object, **__: object) -> Steps:
        with Action(name):
            yield

    return around


def shown(value: object) -> str:
    """A constant as text that is the same in every run."""
    text = str(getattr(value, "__name__", value))
    return type(value).__name__ if " at 0x" in text else text


def triton_name(source: Any, options: Any) -> tuple[str, str]:
    """The kernel's name, and the same with its configuration."""
    if isinstance(source, str):
        return (source.rpartition("/")[2],) * 2
    parameters = getattr(getattr(source, "fn", None), "arg_names", [])
    settings = []
    for place, value in getattr(source, "constants", {}).items():
        index = place[0] if isinstance(place, tuple) else place
        name = parameters[index] if index in range(len(parameters)) else index
        settings.append(f"{name}={shown(value)}")
    for name, usual in TRITON_OPTIONS.items():
        if (options or {}).get(name, usual) != usual:
            settings.append(f"{name}={options[name]}")
    return source.name, " ".join([source.name, *settings])


def triton_compile(src: Any, target: Any = None, options: Any = None, *_: Any, **__: Any) -> Steps:
    kernel, name = triton_name(src, options)
    outer = thread.triton_stage
    with Input(unique(name)):
        stage = thread.triton_stage = Action("ir-initialization", kernel)
        stage.__enter__()
        failure: object = Exception
        try:
            yield
            failure = None
        finally:
            stage, thread.triton_stage = thread.triton_stage, outer
            stage.__exit__(failure)


def triton_stage(name: str) -> Around:
    """A stage lasts until the next, as for Triton's listener, so it includes saving its result."""

    def around(*_: object, **__: object) -> Steps:
        if before := thread.triton_stage:
            before.__exit__()
            thread.triton_stage = Action(name, before.unit)
            thread.triton_stage.__enter__()
        yield

    return around


def triton_backend(*_: object, **__: object) -> Steps:
    """Each backend lists its own stages, so none of their names is needed here."""

    def add_stages(backend: object, stages: dict[str, Any], *_: object, **__: object) -> Steps:
        yield
        for name, stage in stages.items():
            if not isinstance(stage, Wrapped):
                stages[name] = Wrapped(stage, triton_stage(name))

    backend = yield
    owner = next(base for base in type(backend).__mro__ if "add_stages" in vars(base))
    wrap_attribute(owner, "add_stages", add_stages)


def jax_name(function: str, types: Any) -> str:
    return unique(f"{function}({', '.join(each.str_short(short_dtypes=True) for each in types)})")


def jax_trace(fun: Any, ji: Any, mesh: Any, dbg: Any, avals: Any, *_: Any, **__: Any) -> Steps:
    # Most of jax.numpy is jitted too, and is traced as a part of its caller.
    if thread.is_tracing:
        return
    function = str(dbg.func_name)
    thread.traced = function, jax_name(function, avals)
    thread.is_tracing = True
    try:
        with Input(thread.traced[1]), Action("jax-trace", function):
            yield
    finally:
        thread.is_tracing = False


def jax_lower(jaxpr: Any, api_name: str, fun_name: str, *_: Any, **__: Any) -> Steps:
    function, name = thread.traced
    if function != fun_name or thread.is_tracing:
        name = jax_name(fun_name, jaxpr.in_avals)
    else:
        thread.traced = "", ""
    with Input(name), Action("jax-lower", fun_name):
        lowered = yield
    lowered._actprof_names = fun_name, name


def jax_compile(lowered: Any, *_: object, **__: object) -> Steps:
    if not hasattr(lowered, "_actprof_names"):
        lowered._actprof_names = lowered._name, unique(lowered._name)
    function, name = lowered._actprof_names
    with Input(name), Action("jax-compile", function):
        yield


def numba_compile(pipeline: Any, function: Any, *_: object, **__: object) -> Steps:
    name = function.__qualname__
    types = ", ".join(map(shown, pipeline.state.args))
    with Input(unique(f"{name}({types})")), Action("numba-compile", name):
        yield


# By module, and then by function or method. A name that a release lacks is passed over, and its
# work counts for what is around it.
STAGES: dict[str, dict[str, Around]] = {
    "triton.compiler.compiler": {"compile": triton_compile, "make_backend": triton_backend},
    "triton.runtime.build": {"_build": phase("build-launcher")},
    "triton.runtime.jit": {"JITFunction.__init__": phase("triton-define")},
    "jax._src.xla_bridge": {"_init_backend": phase("jax-backend")},
    "jax._src.pjit": {"_trace_for_jit": jax_trace},
    "jax._src.interpreters.pxla": {
        "lower_sharding_computation": jax_lower,
        "MeshComputation.compile": jax_compile,
    },
    "numba.core.compiler": {"CompilerBase.compile_extra": numba_compile},
    "numba.core.base": {"BaseContext.refresh": phase("numba-registries")},
    "numba.core.typed_passes": {
        "BaseTypeInference.run_pass": phase("numba-type-inference"),
        "BaseNativeLowering.run_pass": phase("numba-lower"),
    },
    "numba.core.codegen": {
        "CPUCodeLibrary._optimize_functions": phase("numba-optimise"),
        "CPUCodeLibrary._optimize_final_module": phase("numba-optimise"),
        "CPUCodeLibrary._finalize_final_module": phase("numba-codegen"),
    },
}
PACKAGES = dict.fromkeys(module.partition(".")[0] for module in STAGES)
