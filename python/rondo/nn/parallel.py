"""One model, trained by every rank of an MPI job."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rondo._C import distributed as _distributed
from rondo.nn.modules import Module

__all__ = ["DistributedDataParallel"]


class DistributedDataParallel(Module):
    """Copies rank 0's parameters and buffers to all. Each backward pass then averages the gradients.

    A parameter that a rank did not reach counts as zero there, so `find_unused_parameters` always holds. Buffers
    are not copied again.
    """

    def __init__(
        self, module: Module, *, bucket_cap_mb: float = 25, find_unused_parameters: bool = True
    ) -> None:
        super().__init__()
        self.module = module
        self._parallel = _distributed.DataParallel(
            list(module.parameters()), list(module.buffers()), int(bucket_cap_mb * 2**20)
        )

    def forward(self, *arguments: Any, **options: Any) -> Any:
        return self.module(*arguments, **options)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Backward passes in here only accumulate. The next one outside averages the sums."""
        self._parallel.set_sync(False)
        try:
            yield
        finally:
            self._parallel.set_sync(True)
