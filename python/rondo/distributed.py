"""The processes that Open MPI's `mpirun` starts. Any other process is the only rank."""

from rondo._autograd import no_grad
from rondo._C import distributed as _distributed
from rondo._C.distributed import ReduceOp
from rondo._tensor import Tensor

__all__ = [
    "ReduceOp",
    "all_gather",
    "all_reduce",
    "barrier",
    "broadcast",
    "destroy_process_group",
    "get_local_rank",
    "get_rank",
    "get_world_size",
    "init_process_group",
    "is_available",
    "is_initialized",
]

_initialized = False


def is_available() -> bool:
    return True


def init_process_group(backend: str | None = None) -> None:
    """Joins the job. The first use of any other function would too."""
    global _initialized
    if backend not in (None, "mpi"):
        raise ValueError(f"init_process_group: the only back end is 'mpi', not {backend!r}")
    _distributed.world_size()
    _initialized = True


def is_initialized() -> bool:
    return _initialized


def destroy_process_group() -> None:
    """Waits for the other ranks. MPI itself ends with the process."""
    global _initialized
    barrier()
    _initialized = False


def get_rank() -> int:
    return _distributed.rank()


def get_world_size() -> int:
    return _distributed.world_size()


def get_local_rank() -> int:
    """Among the ranks on this machine."""
    return _distributed.local_rank()


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM) -> None:
    _distributed.all_reduce(tensor, op)


def broadcast(tensor: Tensor, src: int = 0) -> None:
    _distributed.broadcast(tensor, src)


def all_gather(tensor_list: list[Tensor], tensor: Tensor) -> None:
    """Copies each rank's tensor into its entry of the list."""
    if [entry.shape for entry in tensor_list] != [tensor.shape] * get_world_size():
        raise ValueError(f"all_gather: expected {get_world_size()} tensors of shape {list(tensor.shape)}")
    gathered = _distributed.all_gather(tensor)
    with no_grad():
        for rank, entry in enumerate(tensor_list):
            entry.copy_(gathered[rank])


def barrier() -> None:
    _distributed.barrier()
