"""Run the networks on a video's keyframes while its next frames are decoded."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched

import torch

MOST_LANES = 4


def in_lanes[Item, Result](
    work: Callable[[Sequence[Item]], Iterable[Result]], items: Iterable[Item], batch: int, parallel: bool
) -> Iterator[Result]:
    """`work` on batches of items, in order. If `parallel`, several run at once and share out torch's threads.

    Threads that each have a picture of their own never wait for each other.
    """
    batches, threads = batched(items, batch, strict=False), torch.get_num_threads()
    if first := next(batches, None):  # alone, since it loads the networks, and may be the only one
        yield from work(first)
    lanes = max(n for n in range(1, MOST_LANES + 1) if threads % n == 0) if parallel else 1
    pool = ThreadPoolExecutor(lanes, initializer=torch.set_num_threads, initargs=(threads // lanes,))
    started: deque[Future[Iterable[Result]]] = deque()
    try:
        for part in batches:
            started.append(pool.submit(work, part))
            if len(started) > 2 * lanes - 1:
                yield from started.popleft().result()
        while started:
            yield from started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # the lanes' number would be that of all later threads
