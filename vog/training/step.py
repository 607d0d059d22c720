"""One optimiser step: in parts, across workers, or as a replayed CUDA graph."""

import math
from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from vog.config import TrainConfig
from vog.data.batch import Batch
from vog.device import Device
from vog.model.loss import grounding_loss


def learning_rate(config: TrainConfig, step: int, steps: int) -> float:
    if step < config.warmup_steps:
        return config.lr * (step + 1) / config.warmup_steps
    if config.schedule == "constant":
        return config.lr
    return (
        config.lr * (1 + math.cos(math.pi * (step - config.warmup_steps) / (steps - config.warmup_steps))) / 2
    )


class Stepper:
    def __init__(self, model: nn.Module, config: TrainConfig, device: Device, workers: int = 1) -> None:
        self.device, self.workers, self.ranking = device, workers, config.ranking
        self.uses_graphs = device.is_cuda and config.cuda_graphs and workers == config.accumulate == 1
        self.lr = torch.tensor(config.lr, device=device.where)  # a tensor, so that a graph sees it change
        self.optimizer = torch.optim.Adam(
            [weight for weight in model.parameters() if weight.requires_grad],
            self.lr,
            (config.betas[0], config.betas[1]),
            weight_decay=config.weight_decay,
            decoupled_weight_decay=True,
            fused=True,
            capturable=self.uses_graphs,
        )
        self.model = model
        if workers > 1:
            # Otherwise DDP rearranges its buckets after its first step, and so a resumed run's first step
            # would add the gradients in another order.
            self.model = DistributedDataParallel(
                model, gradient_as_bucket_view=True, find_unused_parameters=True
            )
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, Batch, Tensor] | None] = {}
        self._pool = torch.cuda.graph_pool_handle() if self.uses_graphs else None

    def __call__(self, parts: Sequence[Batch], lr: float, seed: int) -> Tensor:
        """This worker's share of the loss. The host does not wait for it."""
        self.lr.fill_(lr)
        (torch.cuda.manual_seed if self.device.is_cuda else torch.default_generator.manual_seed)(seed)
        return self._replay(parts[0]) if self.uses_graphs else self._step(parts)

    def _step(self, parts: Sequence[Batch]) -> Tensor:
        losses = []
        for batch in parts:
            waits = self.workers > 1 and batch is not parts[-1]
            with self.model.no_sync() if waits else nullcontext():  # type: ignore[operator]
                with self.device.autocast():
                    loss = self._loss(batch)
                (loss * self.workers).backward()  # DDP averages, and the parts must add up
            losses.append(loss.detach())
        self.optimizer.step()
        self.optimizer.zero_grad()
        return torch.stack(losses).sum()

    def _loss(self, batch: Batch) -> Tensor:
        if own := getattr(self.model, "loss", None):
            return own(batch)
        return grounding_loss(self.model(batch), batch, self.ranking)

    def _replay(self, batch: Batch) -> Tensor:
        """At small batches a step is a thousand short kernels, which take longer to launch than to run."""
        tensors = batch.tensors()
        shapes = tuple(tensor.shape for tensor in tensors.values())
        if shapes not in self._graphs:  # the first step of a shape is the warm-up that capture needs
            self._graphs[shapes] = None
            return self._step([batch])
        graph, inputs, loss = self._graphs[shapes] = self._graphs[shapes] or self._capture(batch)
        torch._foreach_copy_(list(inputs.tensors().values()), list(tensors.values()))
        graph.replay()
        return loss.clone()

    def _capture(self, batch: Batch) -> tuple[torch.cuda.CUDAGraph, Batch, Tensor]:
        graph = torch.cuda.CUDAGraph()
        # Readers go on copying meanwhile, hence thread_local.
        with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
            # In the graphs' shared pool, so that another shape costs no more memory.
            inputs = batch.map(torch.empty_like)
            loss = self._step([inputs])
        return graph, inputs, loss
