"""One optimiser step: in parts, across workers, or as a replayed CUDA graph."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vog.config import TrainConfig
from vog.data.batch import Batch
from vog.device import Device
from vog.model.loss import grounding_loss
from vog.training.sharing import SharedAdam
from vog.workers import WorkerGroup


def learning_rate(config: TrainConfig, step: int, steps: int) -> float:
    if step < config.warmup_steps:
        return config.lr * (step + 1) / config.warmup_steps
    if config.schedule == "constant":
        return config.lr
    return (
        config.lr * (1 + math.cos(math.pi * (step - config.warmup_steps) / (steps - config.warmup_steps))) / 2
    )


class Stepper:
    def __init__(
        self, model: nn.Module, config: TrainConfig, device: Device, peers: WorkerGroup | None = None
    ) -> None:
        self.model, self.device, self.ranking = model, device, config.ranking
        alone = peers is None or peers.group is None
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.bf16 = device.trains_in_bf16(sum(weight.numel() for weight in self.weights))
        wants_graphs = config.cuda_graphs and (alone or config.worker_graphs)
        self.uses_graphs = device.is_cuda and wants_graphs and config.accumulate == 1
        self.lr = torch.tensor(config.lr, device=device.where)  # a tensor, so that a graph sees it change
        self.optimizer = torch.optim.Adam(
            self.weights,
            self.lr,
            (config.betas[0], config.betas[1]),
            weight_decay=config.weight_decay,
            decoupled_weight_decay=True,
            fused=True,
            capturable=self.uses_graphs,
        )
        # Products in bf16 round their gradients to it anyway.
        wire = torch.bfloat16 if self.bf16 else torch.float32
        self.shared = None if alone else SharedAdam(model, self.optimizer, wire)
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, Batch, Tensor] | None] = {}
        self._pool = torch.cuda.graph_pool_handle() if self.uses_graphs else None

    def __call__(self, parts: Sequence[Batch], lr: float, seed: int) -> Tensor:
        """This worker's share of the loss. The host does not wait for it."""
        self.lr.fill_(lr)
        (torch.cuda.manual_seed if self.device.is_cuda else torch.default_generator.manual_seed)(seed)
        loss = self._replay(parts[0]) if self.uses_graphs else self._step(parts)
        if self.shared:
            self.shared.step()
        return loss

    def gather_state(self) -> None:
        """All workers call this before one of them saves the optimiser's state."""
        if self.shared:
            self.shared.gather_state()

    def _step(self, parts: Sequence[Batch]) -> Tensor:
        """All of a step that needs no other worker."""
        losses = []
        for batch in parts:
            with self.device.autocast(self.bf16):
                loss = self._loss(batch)
            loss.backward()
            losses.append(loss.detach())
        for weight in self.weights:
            if weight.grad is None:  # Adam would skip it, and no worker knows what the others have used
                weight.grad = torch.zeros_like(weight)
        if self.shared:
            self.shared.stage()
        else:
            self.optimizer.step()
        self.model.zero_grad()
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
