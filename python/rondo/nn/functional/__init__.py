"""The operations of neural networks. Those that torch.nn.functional has keep its signatures and defaults.

An argument that is not supported raises NotImplementedError. docs/operations.md lists every function.
"""

from rondo._attention import scaled_dot_product_attention as scaled_dot_product_attention
from rondo.nn.functional._activations import *  # noqa: F403
from rondo.nn.functional._attention import *  # noqa: F403
from rondo.nn.functional._grids import *  # noqa: F403
from rondo.nn.functional._layers import *  # noqa: F403
from rondo.nn.functional._losses import *  # noqa: F403
from rondo.nn.functional._resampling import *  # noqa: F403
from rondo.nn.functional._sequences import *  # noqa: F403
from rondo.nn.functional._windows import *  # noqa: F403
