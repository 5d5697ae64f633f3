"""The class Tensor. Most of its methods are the package's functions, whose first parameter is the tensor."""

from __future__ import annotations

import builtins
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, Self, overload

from numpy.typing import NDArray

from rondo import (
    _C,
    _arithmetic,
    _autograd,
    _conversion,
    _creation,
    _dlpack,
    _indexing,
    _matrices,
    _printing,
    _random,
    _reductions,
    _scatter_reduce,
    _shapes,
    _sorting,
    _statistics,
)
from rondo._arithmetic import in_place
from rondo._C import dtype as DType
from rondo._C import ops
from rondo._conversion import DeviceLike
from rondo._typing import Operand, Size, check_format


def _in_place_view(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The method that makes a tensor the view of itself that the function gives."""

    def method(self: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        if self.requires_grad or _C.is_tracing():
            name = function.__name__
            raise _C.Error(f"{name}_: with a gradient or in a compiled function, write x = x.{name}(...)")
        _C.autograd.set_data(self, function(self, *args, **kwargs))
        return self

    return method


class Tensor(_C.TensorBase):
    """A strided view of storage on a device. Operations are lazy: they run when a value is read."""

    __array_priority__ = 1000  # A NumPy scalar on the left leaves the operator to the tensor.
    __hash__ = object.__hash__

    def __init__(self, *source: Any, device: DeviceLike = None) -> None:
        """Another handle to a tensor, or a float32 one from sizes or data."""
        if len(source) == 1 and isinstance(source[0], Tensor):
            super().__init__(source[0].to(device))
        else:
            super().__init__(_creation.from_sizes_or_data(source, DType.float32, device))

    # Attributes.

    @property
    def shape(self) -> Size:
        return Size(self._shape)

    @overload
    def size(self) -> Size: ...
    @overload
    def size(self, dim: builtins.int) -> builtins.int: ...
    def size(self, dim: builtins.int | None = None) -> Size | builtins.int:
        return Size(self._shape) if dim is None else self._shape[_shapes.axis_of("size", self, dim)]

    def stride(self, dim: builtins.int | None = None) -> Any:
        return tuple(self._strides) if dim is None else self._strides[_shapes.axis_of("stride", self, dim)]

    def nelement(self) -> builtins.int:
        return self.numel()

    def ndimension(self) -> builtins.int:
        return self.ndim

    @property
    def nbytes(self) -> builtins.int:
        return self.numel() * self.dtype.itemsize

    def element_size(self) -> builtins.int:
        return self.dtype.itemsize

    def is_floating_point(self) -> builtins.bool:
        return builtins.bool(self.dtype.is_floating_point)

    def is_complex(self) -> builtins.bool:
        return False

    @property
    def is_cuda(self) -> builtins.bool:
        return self.device.type == "cuda"

    @property
    def T(self) -> Tensor:
        return ops.permute(self, range(self.ndim - 1, -1, -1))

    @property
    def mT(self) -> Tensor:
        return ops.transpose(self, -2, -1)

    def __len__(self) -> builtins.int:
        if self.ndim == 0:
            raise TypeError("a tensor without axes has no length")
        return self._shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (ops.select(self, 0, i) for i in range(len(self)))

    def __contains__(self, value: Operand) -> builtins.bool:
        return builtins.bool((self == value).any())

    # Gradients.

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, data: Tensor) -> None:
        if not _C.same_elements(self, data):  # `x.data -= y` ends by assigning the same.
            _C.autograd.set_data(self, data)

    @property
    def grad_fn(self) -> str | None:
        """The name of the recorded operation that made the tensor."""
        return self._grad_name or None

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
    ) -> None:
        _autograd.backward(self, gradient, retain_graph, create_graph)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> _autograd.RemovableHandle:
        handle = _autograd.RemovableHandle(hook)
        _C.autograd.register_hook(self, handle)
        return handle

    # Conversion. Transfers to a device never wait, so either value of `non_blocking` is met.

    def to(
        self,
        *target: Tensor | DType | DeviceLike,
        device: DeviceLike = None,
        dtype: DType | None = None,
        non_blocking: builtins.bool = False,
        copy: builtins.bool = False,
        memory_format: object = None,
    ) -> Tensor:
        """Takes a device, a type, both, or a tensor to be like. Returns this tensor if nothing changes."""
        check_format("to", memory_format)
        for given in target:
            if isinstance(given, DType | builtins.type) and dtype is None:
                dtype = given
            elif isinstance(given, Tensor) and dtype is None and device is None:
                device, dtype = given.device, given.dtype
            elif type(given) in (_C.device, str, builtins.int) and device is None:
                device = given  # type: ignore[assignment]
            elif given is not None:
                raise TypeError(f"to: expected a device, a type, both, or a tensor, got {given!r}")
        dtype = _conversion.element_type(dtype, self.dtype)
        x = self if dtype is self.dtype else ops.convert(self, dtype)
        if device is not None and _C.device(device) != self.device:
            x = _C.to_device(x, device)
        return ops.clone(x) if copy and x is self else x

    def cpu(self) -> Tensor:
        return self.to("cpu")

    def cuda(self, device: DeviceLike = None, non_blocking: builtins.bool = False) -> Tensor:
        return self.to("cuda" if device is None else device)

    def pin_memory(self) -> Self:
        """Transfers go through the driver's own pinned memory, so there is nothing to do."""
        return self

    def type(self, dtype: DType | _creation.TensorType) -> Tensor:
        return self.to(dtype=dtype.dtype if isinstance(dtype, _creation.TensorType) else dtype)

    def type_as(self, other: Tensor) -> Tensor:
        return self.to(other)

    def contiguous(self, *, memory_format: object = None) -> Tensor:
        check_format("contiguous", memory_format)
        return self if self.is_contiguous() else ops.clone(self)

    def float(self) -> Tensor:
        return self.to(DType.float32)

    def double(self) -> NoReturn:
        raise TypeError("double: devices compute in 32 bits, so use `float`")

    def half(self) -> Tensor:
        return self.to(DType.float16)

    def bfloat16(self) -> Tensor:
        return self.to(DType.bfloat16)

    def long(self) -> Tensor:
        return self.to(DType.int64)

    def int(self) -> Tensor:
        return self.to(DType.int32)

    def char(self) -> Tensor:
        return self.to(DType.int8)

    def byte(self) -> Tensor:
        return self.to(DType.uint8)

    def bool(self) -> Tensor:
        return self.to(DType.bool)

    # Reading. Each of these waits for the device, and copies.

    numpy = _conversion.to_numpy
    __dlpack__ = _dlpack.to_dlpack
    __repr__ = _printing.describe

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return _dlpack.HOST

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor cannot become an array without a copy")
        array = self.numpy()
        return array if dtype is None else array.astype(dtype, copy=False)

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def item(self) -> Any:
        if self.numel() != 1:
            raise _C.Error(f"item: expected one element, got shape {self._shape}")
        return self.numpy().item()

    def __bool__(self) -> builtins.bool:
        if self.numel() != 1:
            raise _C.Error(f"a tensor of shape {self._shape} is neither true nor false; use `any` or `all`")
        return builtins.bool(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __index__(self) -> builtins.int:
        if self.dtype.is_floating_point or self.numel() != 1:
            raise TypeError(f"a tensor of {self.dtype} {self._shape} is no index")
        return builtins.int(self.item())

    def __format__(self, spec: str) -> str:
        is_number = self.ndim == 0 and (spec or not _C.is_tracing())
        return format(self.item(), spec) if is_number else object.__format__(self, spec)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        device = None if self.device == _C.get_default_device() else str(self.device)
        array = _conversion.download(self).view(_conversion.PortableArray)
        contents = array, self.dtype, device, self.requires_grad
        return _unpickle, (_PICKLE_VERSION, self.__class__, *contents), self.__dict__ or None

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Self:
        if not self.is_leaf:
            raise _C.Error(f"deepcopy: the result of {self._grad_name} is no leaf; use `detach` or `clone`")
        twin: Self = _instance(self.__class__, self.detach().clone(), self.requires_grad)
        memo[id(self)] = twin
        twin.grad = None if self.grad is None else self.grad.detach().clone()
        twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return twin

    # Mutation.

    def copy_(self, src: Operand, non_blocking: builtins.bool = False) -> Self:
        ops.copy_(self, src.to(self.device) if isinstance(src, Tensor) else src)
        return self

    def fill_(self, value: Operand) -> Self:
        if isinstance(value, Tensor) and value.ndim > 0:
            raise _C.Error(f"fill_: expected one value, got shape {value._shape}")
        return self.copy_(value)

    def fill_diagonal_(self, fill_value: builtins.float) -> Self:
        if self.ndim != 2:
            raise _C.Error(f"fill_diagonal_: expected a matrix, got shape {self._shape}")
        return self.copy_(
            self.masked_fill(ops.eye(len(self), self.size(1), DType.bool, self.device), fill_value)
        )

    def zero_(self) -> Self:
        return self.copy_(0)

    add_ = in_place(_arithmetic.add)
    addcdiv_ = in_place(_arithmetic.addcdiv)
    addcmul_ = in_place(_arithmetic.addcmul)
    clamp_ = in_place(_arithmetic.clamp)
    clamp_max_ = in_place(_arithmetic.clamp_max)
    clamp_min_ = in_place(_arithmetic.clamp_min)
    div_ = in_place(_arithmetic.div)
    frac_ = in_place(_arithmetic.frac)
    lerp_ = in_place(_arithmetic.lerp)
    masked_fill_ = in_place(_arithmetic.masked_fill)
    nan_to_num_ = in_place(_arithmetic.nan_to_num)
    sub_ = in_place(_arithmetic.sub)
    clip_ = clamp_
    tril_ = in_place(_matrices.tril)
    triu_ = in_place(_matrices.triu)
    index_copy_ = _indexing.index_copy_
    index_fill_ = _indexing.index_fill_
    scatter_ = _indexing.scatter_
    cumprod_ = in_place(_sorting.cumprod)
    cumsum_ = in_place(_sorting.cumsum)
    index_add_ = in_place(_sorting.index_add)
    scatter_add_ = in_place(_sorting.scatter_add)
    scatter_reduce_ = in_place(_scatter_reduce.scatter_reduce)
    bernoulli_ = _random.bernoulli_
    exponential_ = _random.exponential_
    normal_ = _random.normal_
    random_ = _random.random_
    uniform_ = _random.uniform_
    squeeze_ = _in_place_view(_shapes.squeeze)
    t_ = _in_place_view(_shapes.t)
    transpose_ = _in_place_view(_shapes.transpose)
    unsqueeze_ = _in_place_view(_shapes.unsqueeze)

    # Operators. The binary ones that make a new tensor are in the base.

    __getitem__ = _indexing.get_item
    __setitem__ = _indexing.set_item

    def __pos__(self) -> Tensor:
        return self

    def __neg__(self) -> Tensor:
        return self.neg()

    def __abs__(self) -> Tensor:
        return self.abs()

    def __invert__(self) -> Tensor:
        return self.bitwise_not()

    def __matmul__(self, other: Tensor) -> Tensor:
        return ops.matmul(self, other) if isinstance(other, Tensor) else NotImplemented

    def __iadd__(self, other: Operand) -> Tensor:
        return self.add_(other)

    def __isub__(self, other: Operand) -> Tensor:
        return self.sub_(other)

    def __imul__(self, other: Operand) -> Tensor:
        return self.mul_(other)

    def __itruediv__(self, other: Operand) -> Tensor:
        return self.div_(other)

    def __ifloordiv__(self, other: Operand) -> Tensor:
        return self.floor_divide_(other)

    def __imod__(self, other: Operand) -> Tensor:
        return self.remainder_(other)

    def __ipow__(self, other: Operand) -> Tensor:
        return self.pow_(other)

    def __ilshift__(self, other: Operand) -> Tensor:
        return self.bitwise_left_shift_(other)

    def __irshift__(self, other: Operand) -> Tensor:
        return self.bitwise_right_shift_(other)

    def __ixor__(self, other: Operand) -> Tensor:
        return self.bitwise_xor_(other)

    def __iand__(self, other: Operand) -> Tensor:
        return self.bitwise_and_(other)

    def __ior__(self, other: Operand) -> Tensor:
        return self.bitwise_or_(other)

    # Operations.

    def where(self, condition: Tensor, other: Operand) -> Tensor:
        return ops.where(condition, self, other)

    def split(
        self, split_size: builtins.int | Sequence[builtins.int], dim: builtins.int = 0
    ) -> tuple[Tensor, ...]:
        return _shapes.split(self, split_size, dim)

    add = _arithmetic.add
    addcdiv = _arithmetic.addcdiv
    addcmul = _arithmetic.addcmul
    allclose = _arithmetic.allclose
    atanh = _arithmetic.atanh
    clamp = _arithmetic.clamp
    clamp_max = _arithmetic.clamp_max
    clamp_min = _arithmetic.clamp_min
    clip = _arithmetic.clip
    clone = _arithmetic.clone
    div = _arithmetic.div
    equal = _arithmetic.equal
    frac = _arithmetic.frac
    isclose = _arithmetic.isclose
    lerp = _arithmetic.lerp
    logit = _arithmetic.logit
    masked_fill = _arithmetic.masked_fill
    nan_to_num = _arithmetic.nan_to_num
    sub = _arithmetic.sub
    true_divide = _arithmetic.true_divide
    xlogy = _arithmetic.xlogy

    new = _creation.new
    new_empty = _creation.new_empty
    new_full = _creation.new_full
    new_ones = _creation.new_ones
    new_tensor = _creation.new_tensor
    new_zeros = _creation.new_zeros

    argwhere = _indexing.argwhere
    gather = _indexing.gather
    index_copy = _indexing.index_copy
    index_fill = _indexing.index_fill
    index_select = _indexing.index_select
    masked_select = _indexing.masked_select
    nonzero = _indexing.nonzero
    scatter = _indexing.scatter
    take_along_dim = _indexing.take_along_dim

    addmm = _matrices.addmm
    baddbmm = _matrices.baddbmm
    bmm = _matrices.bmm
    cross = _matrices.cross
    diag = _matrices.diag
    diag_embed = _matrices.diag_embed
    diagonal = _matrices.diagonal
    dot = _matrices.dot
    matmul = _matrices.matmul
    mm = _matrices.mm
    mv = _matrices.mv
    outer = _matrices.outer
    trace = _matrices.trace
    tril = _matrices.tril
    triu = _matrices.triu

    bernoulli = _random.bernoulli
    multinomial = _random.multinomial

    all = _reductions.all
    amax = _reductions.amax
    amin = _reductions.amin
    any = _reductions.any
    argmax = _reductions.argmax
    argmin = _reductions.argmin
    count_nonzero = _reductions.count_nonzero
    log_softmax = _reductions.log_softmax
    logsumexp = _reductions.logsumexp
    max = _reductions.max
    mean = _reductions.mean
    min = _reductions.min
    norm = _reductions.norm
    prod = _reductions.prod
    softmax = _reductions.softmax
    std = _reductions.std
    sum = _reductions.sum
    var = _reductions.var

    broadcast_to = _shapes.broadcast_to
    chunk = _shapes.chunk
    expand = _shapes.expand
    expand_as = _shapes.expand_as
    flatten = _shapes.flatten
    flip = _shapes.flip
    movedim = _shapes.movedim
    narrow = _shapes.narrow
    permute = _shapes.permute
    ravel = _shapes.ravel
    repeat = _shapes.repeat
    repeat_interleave = _shapes.repeat_interleave
    reshape = _shapes.reshape
    reshape_as = _shapes.reshape_as
    roll = _shapes.roll
    rot90 = _shapes.rot90
    select = _shapes.select
    squeeze = _shapes.squeeze
    swapaxes = _shapes.transpose
    t = _shapes.t
    tensor_split = _shapes.tensor_split
    tile = _shapes.tile
    transpose = _shapes.transpose
    unbind = _shapes.unbind
    unflatten = _shapes.unflatten
    unfold = _shapes.unfold
    unsqueeze = _shapes.unsqueeze
    view = _shapes.view
    view_as = _shapes.reshape_as

    argsort = _sorting.argsort
    cumprod = _sorting.cumprod
    cumsum = _sorting.cumsum
    diff = _sorting.diff
    index_add = _sorting.index_add
    scatter_add = _sorting.scatter_add
    scatter_reduce = _scatter_reduce.scatter_reduce
    sort = _sorting.sort
    topk = _sorting.topk

    bincount = _statistics.bincount
    median = _statistics.median
    quantile = _statistics.quantile
    unique = _statistics.unique


_C.set_tensor_class(Tensor)


def _instance(kind: Any, values: Tensor, requires_grad: bool) -> Any:
    """Of a subclass, whatever its constructor takes."""
    instance = kind.__new__(kind)
    _C.TensorBase.__init__(instance, values)
    instance.requires_grad = requires_grad
    return instance


_PICKLE_VERSION = 1


# Stored pickles name this function, so it must stay here.
def _unpickle(version: int, *contents: Any) -> Any:
    if version != _PICKLE_VERSION:
        raise _C.Error(
            f"the pickle has a tensor of version {version}, and this Rondo reads version {_PICKLE_VERSION};"
            " it needs a newer one"
        )
    kind, array, dtype, device, requires_grad = contents
    return _instance(kind, _C.from_buffer(array, dtype, array.shape, device), requires_grad)


def is_tensor(obj: object) -> bool:
    return isinstance(obj, Tensor)


def is_floating_point(input: Tensor) -> bool:
    return input.is_floating_point()


def numel(input: Tensor) -> int:
    return input.numel()
