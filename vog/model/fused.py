"""`attention.attend` as Triton kernels, for bf16 on a GPU.

This is flash attention (Dao et al., 2022) with the position bias and dropout inside it. torch's fused
kernels offer one or the other: SDPA wants the bias as a full table, and FlexAttention has no dropout.
Each program works on one head of one set of tokens. Tensors are contiguous [G, tokens, H, E].
"""
# mypy: disable-error-code="no-untyped-def"

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_BIG_SHARED_MEMORY = 200_000


@triton.jit
def _rows(start, count, H, BLOCK: tl.constexpr):
    """A block of this program's tokens: their numbers, places in a [G, tokens, H] tensor, and which exist."""
    head = tl.program_id(0).to(tl.int64)
    token = start + tl.arange(0, BLOCK)
    return token, (head // H * count + token) * H + head % H, token < count


@triton.jit
def _load(X, at, real, E: tl.constexpr, WIDE: tl.constexpr):
    e = tl.arange(0, WIDE)[None, :]
    return tl.load(X + at[:, None] * E + e, real[:, None] & (e < E), 0.0)


@triton.jit
def _store(X, x, at, real, E: tl.constexpr, WIDE: tl.constexpr):
    e = tl.arange(0, WIDE)[None, :]
    tl.store(X + at[:, None] * E + e, x.to(X.dtype.element_ty), real[:, None] & (e < E))


@triton.jit
def _scores(q, k, U, W, VALID, SEED, m, m_at, m_real, n, n_at, n_real, N, H, RATE: tl.constexpr):
    """A block's scores, where its bias is above 0, and its dropout factors."""
    gap = tl.load(U + m_at, m_real, 0.0)[:, None] - tl.load(W + n_at, n_real, 0.0)[None, :]
    valid = tl.load(VALID + n_at // H, n_real, 0) != 0
    scores = tl.where(valid[None, :], tl.dot(q, tl.trans(k)) + tl.maximum(gap, 0.0), -1e9)
    factor = tl.full(scores.shape, 1.0 / (1.0 - RATE), tl.float32)
    if RATE > 0:
        draw = tl.rand(tl.load(SEED) + tl.program_id(0), m[:, None] * N + n[None, :], n_rounds=7)
        factor = tl.where(draw >= RATE, factor, 0.0)
    return scores, gap > 0, factor


@triton.jit(do_not_specialize=["M", "N", "H"])
def _forward(
    Q, K, V, U, W, VALID, SEED, OUT, LOG_SUM, M, N, H,
    RATE: tl.constexpr, E: tl.constexpr, WIDE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
):  # fmt: skip
    m, m_at, m_real = _rows(tl.program_id(1) * BM, M, H, BM)
    q = _load(Q, m_at, m_real, E, WIDE)
    top = tl.full([BM], -1e8, tl.float32)  # above a masked score, which so gets no weight
    total = tl.full([BM], 1e-30, tl.float32)
    out = tl.zeros([BM, WIDE], tl.float32)
    for start in range(0, N, BN):
        n, n_at, n_real = _rows(start, N, H, BN)
        k, v = _load(K, n_at, n_real, E, WIDE), _load(V, n_at, n_real, E, WIDE)
        scores, _, factor = _scores(q, k, U, W, VALID, SEED, m, m_at, m_real, n, n_at, n_real, N, H, RATE)
        new_top = tl.maximum(top, tl.max(scores, 1))
        p, shrink = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        out = tl.dot((p * factor).to(v.dtype), v, out * shrink[:, None])
        total, top = total * shrink + tl.sum(p, 1), new_top
    _store(OUT, out / tl.maximum(total, 1e-30)[:, None], m_at, m_real, E, WIDE)
    tl.store(LOG_SUM + m_at, top + tl.log(total), m_real)


@triton.jit(do_not_specialize=["M", "N", "H"])
def _backward_queries(
    Q, K, V, U, W, VALID, SEED, OUT, LOG_SUM, D_OUT, MEAN, D_Q, D_U, M, N, H,
    RATE: tl.constexpr, E: tl.constexpr, WIDE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
):  # fmt: skip
    m, m_at, m_real = _rows(tl.program_id(1) * BM, M, H, BM)
    q, d_out = _load(Q, m_at, m_real, E, WIDE), _load(D_OUT, m_at, m_real, E, WIDE)
    log_sum = tl.load(LOG_SUM + m_at, m_real, 1e9)
    mean = tl.sum(_load(OUT, m_at, m_real, E, WIDE).to(tl.float32) * d_out.to(tl.float32), 1)
    tl.store(MEAN + m_at, mean, m_real)
    d_q, d_u = tl.zeros([BM, WIDE], tl.float32), tl.zeros([BM], tl.float32)
    for start in range(0, N, BN):
        n, n_at, n_real = _rows(start, N, H, BN)
        k, v = _load(K, n_at, n_real, E, WIDE), _load(V, n_at, n_real, E, WIDE)
        scores, on, factor = _scores(q, k, U, W, VALID, SEED, m, m_at, m_real, n, n_at, n_real, N, H, RATE)
        d_scores = tl.exp(scores - log_sum[:, None]) * (tl.dot(d_out, tl.trans(v)) * factor - mean[:, None])
        d_q = tl.dot(d_scores.to(k.dtype), k, d_q)
        d_u += tl.sum(tl.where(on, d_scores, 0.0), 1)
    _store(D_Q, d_q, m_at, m_real, E, WIDE)
    tl.store(D_U + m_at, d_u, m_real)


@triton.jit(do_not_specialize=["M", "N", "H"])
def _backward_keys(
    Q, K, V, U, W, VALID, SEED, LOG_SUM, D_OUT, MEAN, D_K, D_V, D_W, M, N, H,
    RATE: tl.constexpr, E: tl.constexpr, WIDE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
):  # fmt: skip
    n, n_at, n_real = _rows(tl.program_id(1) * BN, N, H, BN)
    k, v = _load(K, n_at, n_real, E, WIDE), _load(V, n_at, n_real, E, WIDE)
    d_k, d_v = tl.zeros([BN, WIDE], tl.float32), tl.zeros([BN, WIDE], tl.float32)
    d_w = tl.zeros([BN], tl.float32)
    for start in range(0, M, BM):
        m, m_at, m_real = _rows(start, M, H, BM)
        q, d_out = _load(Q, m_at, m_real, E, WIDE), _load(D_OUT, m_at, m_real, E, WIDE)
        scores, on, factor = _scores(q, k, U, W, VALID, SEED, m, m_at, m_real, n, n_at, n_real, N, H, RATE)
        p = tl.exp(scores - tl.load(LOG_SUM + m_at, m_real, 1e9)[:, None])
        d_scores = p * (tl.dot(d_out, tl.trans(v)) * factor - tl.load(MEAN + m_at, m_real, 0.0)[:, None])
        d_v = tl.dot(tl.trans((p * factor).to(q.dtype)), d_out, d_v)
        d_k = tl.dot(tl.trans(d_scores.to(q.dtype)), q, d_k)
        d_w -= tl.sum(tl.where(on, d_scores, 0.0), 0)
    _store(D_K, d_k, n_at, n_real, E, WIDE)
    _store(D_V, d_v, n_at, n_real, E, WIDE)
    tl.store(D_W + n_at, d_w, n_real)


def _launch(kernel: Any, tensors: tuple[Tensor, ...], rate: float) -> None:
    (sets, queries, heads, width), keys = tensors[0].shape, tensors[1].shape[1]
    big = (
        torch.cuda.get_device_properties(tensors[0].device).shared_memory_per_block_optin > _BIG_SHARED_MEMORY
    )
    block = 64 if big else 32
    grid = sets * heads, triton.cdiv(keys if kernel is _backward_keys else queries, block)
    kernel[grid](
        *tensors, queries, keys, heads,
        RATE=rate, E=width, WIDE=max(16, triton.next_power_of_2(width)), BM=block, BN=block,
        num_warps=8 if big and kernel is _backward_keys else 4, num_stages=2 if big else 1,
    )  # fmt: skip


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rate: float, *inputs: Tensor) -> Tensor:
        q, _, _, u, _, _ = inputs = tuple(x.contiguous() for x in inputs)
        seed = torch.randint(1 << 62, (1,), device=q.device)  # on the device, so that a graph draws anew
        out, log_sum = torch.empty_like(q), torch.empty_like(u)
        _launch(_forward, (*inputs, seed, out, log_sum), rate)
        ctx.save_for_backward(*inputs, seed, out, log_sum)
        ctx.rate = rate
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, out, log_sum = ctx.saved_tensors
        d_out, mean = grads[0].contiguous(), torch.empty_like(log_sum)
        d_q, d_k, d_v, d_u, d_w = map(torch.empty_like, inputs[:5])
        _launch(_backward_queries, (*inputs, out, log_sum, d_out, mean, d_q, d_u), ctx.rate)
        _launch(_backward_keys, (*inputs, log_sum, d_out, mean, d_k, d_v, d_w), ctx.rate)
        return None, d_q, d_k, d_v, d_u, d_w, None


def fused_attention(
    q: Tensor, k: Tensor, v: Tensor, u: Tensor | None, w: Tensor | None, valid: Tensor | None, rate: float
) -> Tensor:
    # Neutral values keep it to one set of kernels, each of which takes seconds to compile.
    if u is None or w is None:
        u, w = (x.new_zeros(x.shape[:-1], dtype=torch.float32) for x in (q, k))
    if valid is None:
        valid = k.new_ones(k.shape[:2], dtype=torch.bool)
    return _Attention.apply(float(rate), q, k, v, u, w, valid)
