"""Data-parallel training on MPI. Outside `mpiexec` there is one rank, and nothing is exchanged."""

from mslite.train.parallel.exchange import average, broadcast, rank, size

__all__ = ["average", "broadcast", "rank", "size"]
