"""What ported scripts ask for and Rondo lacks, and what to tell them."""

from collections.abc import Callable
from typing import NoReturn

_SOLVERS = """
    cholesky det eig eigh eigvals eigvalsh inv inverse logdet lstsq lu lu_factor lu_solve matrix_rank pinv pinverse qr
    slogdet solve solve_triangular svd svdvals
"""

_REASONS = {
    **dict.fromkeys(("float64", "double"), "devices compute in 32 bits, so use float32"),
    **dict.fromkeys(
        _SOLVERS.split(), "Rondo has no solvers or decompositions, so use numpy.linalg on x.numpy()"
    ),
    **dict.fromkeys(
        ("jit", "onnx"), "use rondo.compile, whose result can `save` itself for rondo.load_program"
    ),
    "profiler": "a compiled function's `profile()` times its steps",
}


def module_getattr(module: str) -> Callable[[str], NoReturn]:
    def refuse(name: str) -> NoReturn:
        reason = f": {_REASONS[name]}" if name in _REASONS else ""
        raise AttributeError(f"module {module!r} has no attribute {name!r}{reason}")

    return refuse
