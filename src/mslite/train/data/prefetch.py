"""Preparing items ahead of their use, on threads, in order."""

import threading
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor

from mslite.train.data.items import Item, Job, Stream


def prefetched(jobs: Stream, size: int, workers: int) -> Generator[Item, None, None]:
    consumer = threading.get_ident()
    # One thread takes jobs, so that a user's generator runs in order and off the consumer's time.
    taker = ThreadPoolExecutor(1, "mslite-data")
    pool = ThreadPoolExecutor(workers, "mslite-data")

    def run(taken: Future[Job | None]) -> Item | None:
        job = taken.result()
        return job() if job else None

    def begin() -> Future[Item | None]:
        return pool.submit(run, taker.submit(lambda: next(jobs, None)))

    try:
        ahead = deque(begin() for _ in range(max(size, workers)))
        while (item := ahead.popleft().result()) is not None:
            ahead.append(begin())
            yield item
    finally:
        # The garbage collector may get here on one of these threads, which cannot wait for itself.
        for executor in taker, pool:
            executor.shutdown(wait=threading.get_ident() == consumer, cancel_futures=True)
