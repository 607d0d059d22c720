"""torch's bidirectional LSTM with another forward pass.

Its weights are most of the model. Here their gradient is one product over all words instead of one per
word, and no shape depends on a tensor's values, so that a CUDA graph can hold it.
"""

from typing import Any

import torch
from torch import Tensor, nn

from vog.model.kernels.masks import dropout
from vog.model.kernels.products import linear


class _WeightGradient(torch.autograd.Function):
    """Passes gates [W, 4D] through, and gives the recurrent weight its gradient from theirs."""

    @staticmethod
    def forward(ctx: Any, gates: Tensor, weight: Tensor, earlier: list[Tensor], direction: int) -> Tensor:
        ctx.earlier, ctx.direction = earlier, direction  # filled in by the recurrence that follows
        return gates.view_as(gates)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return grads[0], linear(grads[0].T, ctx.earlier[0][ctx.direction].T), None, None


def _cell(gates: Tensor, recurrent: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    """Two parts of the gates [directions, B, 4D] and the memory [directions, B, D] -> state and memory."""
    if gates.is_cuda:
        fused = torch.ops.aten._thnn_fused_lstm_cell(*(x.flatten(0, 1) for x in (gates, recurrent, memory)))
        return fused[0].view(memory.shape), fused[1].view(memory.shape)
    write, forget, candidate, read = (gates + recurrent).chunk(4, -1)
    memory = forget.sigmoid() * memory + write.sigmoid() * candidate.tanh()
    return read.sigmoid() * memory.tanh(), memory


def _recur(inputs: list[Tensor], weights: list[Tensor], steps: tuple[int, ...]) -> Tensor:
    """Each direction's input gates [W, 4D] and recurrent weight [4D, D] -> states [directions, W, D]."""
    earlier: list[Tensor] = []
    pairs = enumerate(zip(inputs, weights, strict=True))
    gates = torch.stack([_WeightGradient.apply(x, weight, earlier, d) for d, (x, weight) in pairs])
    fixed = [weight.detach().to(gates.dtype) for weight in weights]
    weight = torch.stack(fixed) if len(fixed) > 1 else fixed[0]

    state = memory = gates.new_zeros(len(inputs), steps[0], weight.shape[-1])
    before, after = [], []
    for step, word in enumerate(gates.split(steps, 1)):
        if word.shape[1] < state.shape[1]:
            state, memory = state[:, : word.shape[1]], memory[:, : word.shape[1]]
        before.append(state.detach())
        if step == 0:
            recurrent = torch.zeros_like(word)
        else:
            recurrent = state @ weight.mT if len(fixed) > 1 else linear(state[0], weight)[None]
        state, memory = _cell(word, recurrent, memory)
        after.append(state)
    earlier.append(torch.cat(before, 1))
    return torch.cat(after, 1)


def bilstm(lstm: nn.LSTM, x: Tensor, steps: tuple[int, ...], mirror: Tensor) -> Tensor:
    """Packed words [W, inputs] -> [W, 2D]. See Batch for `steps` and `mirror`."""
    for layer, directions in enumerate(zip(lstm.all_weights[::2], lstm.all_weights[1::2], strict=True)):
        if layer:
            x = dropout(x, lstm.dropout * lstm.training)
        readings = zip((x, x.index_select(0, mirror)), directions, strict=True)
        inputs = [linear(words, weight, bias + other) for words, (weight, _, bias, other) in readings]
        weights: list[Tensor] = [weight for _, weight, _, _ in directions]
        if x.is_cuda:  # side by side, for half the launches
            forwards, backwards = _recur(inputs, weights, steps)
        else:  # in turn, so that one direction's weight stays in the cache
            forwards, backwards = (_recur([inputs[d]], [weights[d]], steps)[0] for d in (0, 1))
        x = torch.cat([forwards, backwards.index_select(0, mirror)], -1)
    return x
