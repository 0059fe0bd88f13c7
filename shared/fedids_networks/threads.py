"""The limit on the threads that a site or the coordinator computes with."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit torch and BLAS to one thread within the block.

    That is faster on such small matrices, and a deployment then repeats its simulation exactly.

    OpenMP is left alone: its limit holds only for the thread that sets it, which a simulation's workers are not.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(threads)
