"""Training and inference on any GPU, spelled as PyTorch spells them: `import rondo as torch`."""

from rondo._C import Error as Error
from rondo._C import device as device
from rondo._C import dtype as dtype
from rondo._C import get_default_device as get_default_device
from rondo._C import set_default_device as set_default_device
from rondo._conversion import from_numpy as from_numpy
from rondo._tensor import Tensor as Tensor
