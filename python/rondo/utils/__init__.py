from rondo.utils import checkpoint as checkpoint
from rondo.utils import data as data
from rondo.utils import dlpack as dlpack
