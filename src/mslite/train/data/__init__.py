"""Data pipelines over arrays, folders and generators, and image transforms."""

from mslite.train.data.color import ColorJitter, Normalize, ToTensor
from mslite.train.data.dataset import Dataset
from mslite.train.data.draws import rng
from mslite.train.data.geometry import (
    CenterCrop,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
)

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Dataset",
    "Normalize",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "ToTensor",
    "rng",
]
