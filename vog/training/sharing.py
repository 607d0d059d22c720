"""Adam for several workers: each sums the gradients of its own share of the weights, and updates that share.

Weights, gradients and moments lie in flat buffers, so that a step needs one exchange of gradients and one of
weights, whatever the model. Gradients are added in a fixed order, which keeps a resumed run exact.
"""

from itertools import accumulate

import torch
import torch.distributed as dist
from torch import Tensor, nn

from vog.data.arrays import round_up

ALIGNMENT = 64  # elements, so that every weight starts where vector instructions like it
MOMENTS = "exp_avg", "exp_avg_sq"


def _add_up(parts: Tensor) -> Tensor:
    """The sum of the rows, in place. Pairing them rounds the result least often."""
    while half := len(parts) // 2:
        parts[:half].add_(parts[-half:])
        parts = parts[:-half]
    return parts[0]


class SharedAdam:
    def __init__(self, model: nn.Module, optimizer: torch.optim.Adam, wire: torch.dtype) -> None:
        """`optimizer` is left with this worker's share. Gradients travel as `wire`."""
        self.optimizer, self.rank, self.workers = optimizer, dist.get_rank(), dist.get_world_size()
        for tensor in model.state_dict().values():  # all start as the first worker does
            dist.broadcast(tensor, 0)
        self.weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        *self.starts, end = accumulate((round_up(w.numel(), ALIGNMENT) for w in self.weights), initial=0)
        self.share = round_up(end, ALIGNMENT * self.workers) // self.workers

        self.flat = self.weights[0].new_zeros(self.workers * self.share)
        for weight, view in zip(self.weights, self._views(self.flat), strict=True):
            weight.data = view.copy_(weight.data)
        self.sent, self.received = (torch.zeros_like(self.flat, dtype=wire) for _ in range(2))
        self.slots, self.summed = self._views(self.sent), self.flat.new_zeros(self.share)

        self.pieces = dict(zip(self.weights, self._pieces(self._own(self.flat)), strict=True))
        for piece, gradient in zip(self.pieces.values(), self._pieces(self.summed), strict=True):
            piece.grad = gradient
        for group in optimizer.param_groups:
            group["params"] = [self.pieces[weight] for weight in group["params"] if len(self.pieces[weight])]
        self.moments: dict[str, Tensor] = {}
        self.steps_since_gathered = 0

    def _views(self, flat: Tensor) -> list[Tensor]:
        """Each weight's place in a flat buffer."""
        return [
            flat[at : at + w.numel()].view(w.shape) for at, w in zip(self.starts, self.weights, strict=True)
        ]

    def _own(self, flat: Tensor) -> Tensor:
        return flat.view(self.workers, self.share)[self.rank]

    def _pieces(self, own: Tensor) -> list[Tensor]:
        """What lies of each weight in this worker's share of a flat buffer. Most are whole or empty."""
        starts = (at - self.rank * self.share for at in self.starts)
        return [own[max(at, 0) : max(at + w.numel(), 0)] for at, w in zip(starts, self.weights, strict=True)]

    def _spread(self, flat: Tensor) -> None:
        """Give all workers each other's shares. gloo's all-gather would copy the whole buffer twice."""
        shares = enumerate(flat.view(self.workers, self.share))
        for work in [dist.broadcast(share, rank, async_op=True) for rank, share in shares]:
            work.wait()

    def _take_over_moments(self) -> None:
        """Not before the first step, since a resumed run fills in the optimiser's state until then."""
        state = self.optimizer.state
        for weight, piece in self.pieces.items():
            state[piece]["step"] = state[weight].setdefault("step", self.flat.new_zeros(())).clone()
        for name in MOMENTS:
            flat = self.moments[name] = torch.zeros_like(self.flat)
            places = zip(self.weights, self._views(flat), self._pieces(self._own(flat)), strict=True)
            for weight, whole, own in places:
                state[weight][name] = whole.copy_(state[weight].get(name, whole))
                state[self.pieces[weight]][name] = own

    def stage(self) -> None:
        """Copy the weights' gradients to where they are sent from. A CUDA graph can hold this."""
        torch._foreach_copy_(self.slots, [weight.grad for weight in self.weights])

    def step(self) -> None:
        if not self.moments:
            self._take_over_moments()
        dist.all_to_all_single(self.received, self.sent)
        self.summed.copy_(_add_up(self.received.view(self.workers, self.share)))
        self.optimizer.step()
        self._spread(self.flat)
        self.steps_since_gathered += 1

    def gather_state(self) -> None:
        """Bring the optimiser's state of the whole weights up to date, as a lone process would have it."""
        if self.steps_since_gathered:
            for flat in self.moments.values():
                self._spread(flat)
            for weight in self.weights:
                self.optimizer.state[weight]["step"] += self.steps_since_gathered
            self.steps_since_gathered = 0
