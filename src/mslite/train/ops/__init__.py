"""Functions of tensors, with NumPy's names, broadcasting and indexing."""

from mslite.train.ops.activations import *
from mslite.train.ops.arithmetic import *
from mslite.train.ops.arranging import *
from mslite.train.ops.creation import *
from mslite.train.ops.elementary import *
from mslite.train.ops.joining import *
from mslite.train.ops.logic import *
from mslite.train.ops.network import *
from mslite.train.ops.products import *
from mslite.train.ops.reductions import *
from mslite.train.ops.selection import *
from mslite.train.ops.shapes import *
from mslite.train.transforms.custom import stop_gradient as stop_gradient
