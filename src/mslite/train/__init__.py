"""Write a model in Python and train it, on the graph and the kernels that inference uses."""

from mslite.train import data, nn, ops, parallel
from mslite.train.checkpoints.state import load_checkpoint, save_checkpoint
from mslite.train.core.program import set_threads
from mslite.train.core.randomness import set_seed
from mslite.train.core.tensor import Parameter, Tensor
from mslite.train.fitting.callbacks import Callback, EarlyStopping
from mslite.train.fitting.model import Model
from mslite.train.loading import load
from mslite.train.transforms.custom import custom_gradient, stop_gradient
from mslite.train.transforms.grad import grad, value_and_grad
from mslite.train.transforms.jit import jit, recompute
from mslite.train.transforms.vmap import vmap

__all__ = [
    "Callback",
    "EarlyStopping",
    "Model",
    "Parameter",
    "Tensor",
    "custom_gradient",
    "data",
    "grad",
    "jit",
    "load",
    "load_checkpoint",
    "nn",
    "ops",
    "parallel",
    "recompute",
    "save_checkpoint",
    "set_seed",
    "set_threads",
    "stop_gradient",
    "value_and_grad",
    "vmap",
]
