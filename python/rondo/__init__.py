"""Training and inference on any GPU, spelled as PyTorch spells them: `import rondo as torch`."""

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from typing import TYPE_CHECKING

from rondo import _absent
from rondo import accelerator as accelerator
from rondo import amp as amp
from rondo import autograd as autograd
from rondo import backends as backends
from rondo import cuda as cuda
from rondo import distributed as distributed
from rondo import distributions as distributions
from rondo import fft as fft
from rondo import linalg as linalg
from rondo import memory as memory
from rondo import nn as nn
from rondo import online as online
from rondo import optim as optim
from rondo import search as search
from rondo import snn as snn
from rondo import sphere as sphere
from rondo import utils as utils
from rondo import vsa as vsa
from rondo._arithmetic import *
from rondo._autograd import *
from rondo._C import Error as Error
from rondo._C import device as device
from rondo._C import dtype as dtype
from rondo._C import get_default_device as get_default_device
from rondo._C import get_num_threads as get_num_threads
from rondo._C import set_default_device as set_default_device
from rondo._C import set_num_threads as set_num_threads
from rondo._C import version as __version__  # noqa: F401
from rondo._C.elementwise import *
from rondo._compile import *
from rondo._complex import *
from rondo._conversion import from_numpy as from_numpy
from rondo._convolution import *
from rondo._creation import *
from rondo._dlpack import from_dlpack as from_dlpack
from rondo._dtypes import *
from rondo._indexing import *
from rondo._kernel import *
from rondo._language_model import *
from rondo._matrices import *
from rondo._printing import set_printoptions as set_printoptions
from rondo._random import *
from rondo._reductions import *
from rondo._saved import *
from rondo._scatter_reduce import *
from rondo._serialization import *
from rondo._shapes import *
from rondo._sorting import *
from rondo._statistics import *
from rondo._tensor import Tensor as Tensor
from rondo._tensor import is_floating_point as is_floating_point
from rondo._tensor import is_tensor as is_tensor
from rondo._tensor import numel as numel
from rondo._typing import Size as Size
from rondo.amp import autocast as autocast
from rondo.amp import is_autocast_enabled as is_autocast_enabled

if not TYPE_CHECKING:
    __getattr__ = _absent.module_getattr(__name__)
