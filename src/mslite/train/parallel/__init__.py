"""Data-parallel training on MPI. Outside `mpiexec` there is one rank, and nothing is exchanged."""

from mslite.train.parallel.exchange import average, barrier, broadcast, rank, size

__all__ = ["average", "barrier", "broadcast", "rank", "size"]
