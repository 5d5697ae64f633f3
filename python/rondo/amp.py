"""Mixed precision."""

from rondo._autograd import Setting
from rondo._C import autograd as _native
from rondo._C import device_types as _device_types
from rondo._C import dtype as DType
from rondo._grad_scaler import GradScaler as GradScaler


class autocast(Setting):
    """Products, convolutions and attention convert their operands to `dtype`, on every device.

    `device_type` chooses the default: bfloat16 for "cpu", and float16 for a GPU.
    """

    def __init__(self, device_type: str = "cuda", dtype: DType | None = None, enabled: bool = True) -> None:
        if device_type not in (known := _device_types()):
            raise ValueError(f"autocast: the device type is {device_type!r}, but must be one of {known}")
        dtype = dtype or (DType.bfloat16 if device_type == "cpu" else DType.float16)
        if not dtype.is_floating_point:
            raise ValueError(f"autocast: {dtype} is no float type")
        value = dtype if enabled and dtype is not DType.float32 else None
        super().__init__(_native.autocast_type, _native.set_autocast_type, value)


def is_autocast_enabled() -> bool:
    return _native.autocast_type() is not None
