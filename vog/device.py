"""The device that a process computes on, and how batches get there."""

import ctypes
import platform
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, Queue

import numpy as np
import torch

from vog.data.batch import Batch
from vog.errors import UserError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
LARGE_MODEL = 4_000_000  # weights. The products of a smaller one are too short to gain from bf16 on a CPU


def keep_freed_memory() -> None:
    """glibc returns large blocks to the kernel, and every step then pays a page fault for each 4 KB."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 27)
        libc.mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)
        libc.mallopt(_M_ARENA_MAX, 1)  # the arenas of other threads ignore both


def has_gpu() -> bool:
    """Whether this process is to compute on a GPU. A Ray worker does if Ray gave it one, and only then.

    Ray leaves every GPU visible to a worker that reserved none.
    """
    ray = sys.modules.get("ray")
    if not (ray and ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE):
        return torch.cuda.is_available()
    if not ray.get_gpu_ids():
        return False
    if not torch.cuda.is_available():
        cause = (
            f"It is built for CUDA {torch.version.cuda}, so the node's driver is probably too old, or "
            "hidden from the container. Check `nvidia-smi` there."
            if torch.version.cuda
            else "It is built without CUDA. Install a CUDA build there."
        )
        raise UserError(f"Ray assigned a GPU on {platform.node()}, but torch cannot use it. {cause}")
    return True


class Device:
    def __init__(self, precision: str = "auto", where: torch.device | str | None = None) -> None:
        self.where = torch.device(where or ("cuda" if has_gpu() else "cpu"))
        self.is_cuda = self.where.type == "cuda"
        has_bf16 = self.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        self.bf16 = precision == "bf16" or (precision == "auto" and has_bf16)
        self.precision = precision
        self.readers = 6 if self.is_cuda else 1  # on a CPU, they would take cores from the model
        self._streams = threading.local()
        keep_freed_memory()

    def trains_in_bf16(self, weights: int) -> bool:
        """Unless told otherwise, a CPU that has bf16 trains a large model in it, and still scores in fp32."""
        if self.is_cuda or self.precision != "auto":
            return self.bf16
        return weights >= LARGE_MODEL and any(
            map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16"))
        )

    def autocast(self, bf16: bool | None = None) -> torch.autocast:
        enabled = self.bf16 if bf16 is None else bf16
        # CUDA graphs cannot hold autocast's cache.
        return torch.autocast(self.where.type, torch.bfloat16, enabled, cache_enabled=False)

    def is_idle(self) -> bool:
        """A GPU may still be working through earlier steps while the host waits."""
        return not self.is_cuda or torch.cuda.current_stream(self.where).query()

    def empty(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        """Host memory from which the device can copy at full speed."""
        if not self.is_cuda:
            return np.empty(shape, dtype)
        return torch.empty(shape, dtype=getattr(torch, np.dtype(dtype).name), pin_memory=True).numpy()

    def send(self, batch: Batch) -> Batch:
        """Copy on the calling reader's own stream, so that only that thread waits."""
        if not self.is_cuda:
            return batch
        if not hasattr(self._streams, "own"):
            self._streams.own = torch.cuda.Stream(self.where)
        with torch.cuda.stream(self._streams.own):
            sent = batch.map(lambda tensor: tensor.to(self.where, non_blocking=True))
        self._streams.own.synchronize()
        for tensor in sent.tensors().values():
            tensor.record_stream(torch.cuda.default_stream(self.where))
        return sent

    def read_ahead[Item, Result](
        self, make: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """`map(make, items)` on threads, a few items ahead. `items` too is advanced in the background."""
        ready: Queue[Future[Result] | None] = Queue(self.readers)
        closed = threading.Event()
        start = torch.cuda.set_device if self.where.index is not None else None
        readers = ThreadPoolExecutor(self.readers, initializer=start, initargs=(self.where,))  # type: ignore[arg-type]

        def submit_all() -> None:
            try:
                for item in items:
                    if closed.is_set():
                        return
                    ready.put(readers.submit(make, item))
                ready.put(None)
            except Exception as error:
                failed: Future[Result] = Future()
                failed.set_exception(error)
                ready.put(failed)

        threading.Thread(target=submit_all, daemon=True).start()
        try:
            while future := ready.get():
                yield future.result()
        finally:
            closed.set()
            readers.shutdown(cancel_futures=True)
            with suppress(Empty):
                while True:
                    ready.get_nowait()  # frees the thread, if it is waiting for room
