"""`attention.attend` as Triton kernels, for bf16 on a GPU.

This is flash attention (Dao et al., 2022) with the position bias and dropout inside it. torch's fused
kernels offer one or the other: SDPA wants the bias as a full table, and FlexAttention has no dropout.
A program works on one head of one set of tokens: it owns OWN queries or keys, and walks over the
others in steps of STEP. Tensors are contiguous [G, tokens, H, E].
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
    """A block of this head's tokens: their numbers, places in a [G, tokens, H] tensor, and which exist."""
    head = tl.program_id(0).to(tl.int64)
    token = start + tl.arange(0, BLOCK)
    return token, head // H * count * H + head % H + token * H, token < count


@triton.jit
def _load(X, at, real, E: tl.constexpr, WIDE: tl.constexpr):
    e = tl.arange(0, WIDE)[None, :]
    return tl.load(X + at[:, None] * E + e, real[:, None] & (e < E), 0.0)


@triton.jit
def _store(X, x, at, real, E: tl.constexpr, WIDE: tl.constexpr):
    e = tl.arange(0, WIDE)[None, :]
    tl.store(X + at[:, None] * E + e, x.to(X.dtype.element_ty), real[:, None] & (e < E))


@triton.jit
def _key_terms(W, MASK, at, real):
    return tl.load(W + at, real, 0.0), tl.load(MASK + at, real, -1e9)


@triton.jit
def _dropout(x, seed, pair, RATE: tl.constexpr):
    """Whether a pair is dropped is a hash of its number, which is cheaper than Philox."""
    if RATE > 0:
        draw = (pair.to(tl.uint32, bitcast=True) + seed) * 0x7FEB352D
        draw = (draw ^ (draw >> 15)) * 0x2C1B3C6D
        draw = (draw ^ (draw >> 14)) * 0x297A2D39
        x = tl.where((draw >> 8).to(tl.float32) >= RATE * 16777216.0, x * (1.0 / (1.0 - RATE)), 0.0)
    return x


@triton.jit(do_not_specialize=["M", "N", "H"])
def _forward(
    Q, K, V, U, W, MASK, SEEDS, OUT, LOG_SUM, M, N, H,
    RATE: tl.constexpr, E: tl.constexpr, WIDE: tl.constexpr, OWN: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    seed = tl.load(SEEDS + tl.program_id(0)).to(tl.uint32)
    m, m_at, m_real = _rows(tl.program_id(1) * OWN, M, H, OWN)
    q, u = _load(Q, m_at, m_real, E, WIDE), tl.load(U + m_at, m_real, 0.0)
    top = tl.full([OWN], -1e8, tl.float32)  # above a masked score, which so gets no weight
    total = tl.full([OWN], 1e-30, tl.float32)
    out = tl.zeros([OWN, WIDE], tl.float32)
    for start in range(0, N, STEP):
        n, n_at, n_real = _rows(start, N, H, STEP)
        k, v = _load(K, n_at, n_real, E, WIDE), _load(V, n_at, n_real, E, WIDE)
        w, mask = _key_terms(W, MASK, n_at, n_real)
        scores = tl.dot(q, tl.trans(k)) + tl.maximum(u[:, None] - w[None, :], 0.0) + mask[None, :]
        new_top = tl.maximum(top, tl.max(scores, 1))
        p, shrink = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        kept = _dropout(p, seed, m[:, None] * N + n[None, :], RATE)
        out = tl.dot(kept.to(v.dtype), v, out * shrink[:, None])
        total, top = total * shrink + tl.sum(p, 1), new_top
    _store(OUT, out / total[:, None], m_at, m_real, E, WIDE)
    tl.store(LOG_SUM + m_at, top + tl.log(total), m_real)


@triton.jit(do_not_specialize=["M", "N", "H"])
def _backward_queries(
    Q, K, V, U, W, MASK, SEEDS, OUT, LOG_SUM, D_OUT, MEAN, D_Q, D_U, M, N, H,
    RATE: tl.constexpr, E: tl.constexpr, WIDE: tl.constexpr, OWN: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    seed = tl.load(SEEDS + tl.program_id(0)).to(tl.uint32)
    m, m_at, m_real = _rows(tl.program_id(1) * OWN, M, H, OWN)
    q, d_out = _load(Q, m_at, m_real, E, WIDE), _load(D_OUT, m_at, m_real, E, WIDE)
    u, log_sum = tl.load(U + m_at, m_real, 0.0), tl.load(LOG_SUM + m_at, m_real, 1e9)
    mean = tl.sum(_load(OUT, m_at, m_real, E, WIDE).to(tl.float32) * d_out.to(tl.float32), 1)
    tl.store(MEAN + m_at, mean, m_real)
    d_q, d_u = tl.zeros([OWN, WIDE], tl.float32), tl.zeros([OWN], tl.float32)
    for start in range(0, N, STEP):
        n, n_at, n_real = _rows(start, N, H, STEP)
        k, v = _load(K, n_at, n_real, E, WIDE), _load(V, n_at, n_real, E, WIDE)
        w, mask = _key_terms(W, MASK, n_at, n_real)
        gap = u[:, None] - w[None, :]
        p = tl.exp(tl.dot(q, tl.trans(k)) + tl.maximum(gap, 0.0) + mask[None, :] - log_sum[:, None])
        d_p = _dropout(tl.dot(d_out, tl.trans(v)), seed, m[:, None] * N + n[None, :], RATE)
        d_scores = p * (d_p - mean[:, None])
        d_q = tl.dot(d_scores.to(k.dtype), k, d_q)
        d_u += tl.sum(tl.where(gap > 0, d_scores, 0.0), 1)
    _store(D_Q, d_q, m_at, m_real, E, WIDE)
    tl.store(D_U + m_at, d_u, m_real)


@triton.jit(do_not_specialize=["M", "N", "H"])
def _backward_keys(
    Q, K, V, U, W, MASK, SEEDS, LOG_SUM, D_OUT, MEAN, D_RESULT, D_W, M, N, H,
    RATE: tl.constexpr, E: tl.constexpr, WIDE: tl.constexpr, OWN: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    """The gradient of the keys, or without D_W of the values. Both at once overflow the registers."""
    seed = tl.load(SEEDS + tl.program_id(0)).to(tl.uint32)
    n, n_at, n_real = _rows(tl.program_id(1) * OWN, N, H, OWN)
    k, v = _load(K, n_at, n_real, E, WIDE), _load(V, n_at, n_real, E, WIDE)
    w, mask = _key_terms(W, MASK, n_at, n_real)
    result, d_w = tl.zeros([OWN, WIDE], tl.float32), tl.zeros([OWN], tl.float32)
    for start in range(0, M, STEP):
        m, m_at, m_real = _rows(start, M, H, STEP)
        q, d_out = _load(Q, m_at, m_real, E, WIDE), _load(D_OUT, m_at, m_real, E, WIDE)
        u, log_sum = tl.load(U + m_at, m_real, 0.0), tl.load(LOG_SUM + m_at, m_real, 1e9)
        gap, pair = u[None, :] - w[:, None], m[None, :] * N + n[:, None]
        p = tl.exp(tl.dot(k, tl.trans(q)) + tl.maximum(gap, 0.0) + mask[:, None] - log_sum[None, :])
        if D_W is None:
            result = tl.dot(_dropout(p, seed, pair, RATE).to(q.dtype), d_out, result)
        else:
            d_p = _dropout(tl.dot(v, tl.trans(d_out)), seed, pair, RATE)
            d_scores = p * (d_p - tl.load(MEAN + m_at, m_real, 0.0)[None, :])
            result = tl.dot(d_scores.to(q.dtype), q, result)
            d_w -= tl.sum(tl.where(gap > 0, d_scores, 0.0), 1)
    _store(D_RESULT, result, n_at, n_real, E, WIDE)
    if D_W is not None:
        tl.store(D_W + n_at, d_w, n_real)


def _launch(kernel: Any, rate: float, q: Tensor, k: Tensor, *tensors: Tensor | None) -> None:
    (sets, queries, heads, width), keys = q.shape, k.shape[1]
    owned = keys if kernel is _backward_keys else queries
    big = torch.cuda.get_device_properties(q.device).shared_memory_per_block_optin > _BIG_SHARED_MEMORY  # type: ignore[attr-defined]
    own = 64 if big and owned > 32 else 32  # the best of a search on an H100, where pipelining only costs
    kernel[sets * heads, triton.cdiv(owned, own)](
        q, k, *tensors, queries, keys, heads,
        RATE=rate, E=width, WIDE=max(16, triton.next_power_of_2(width)), OWN=own, STEP=32,
        num_warps=4, num_stages=1,
    )  # fmt: skip


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rate: float, *inputs: Tensor) -> Tensor:
        q, _, _, u, _, _ = inputs = tuple(x.contiguous() for x in inputs)
        # On the device, so that a replayed graph draws anew.
        seeds = torch.randint(1 << 32, (len(q) * q.shape[2],), device=q.device)
        out, log_sum = torch.empty_like(q), torch.empty_like(u)
        _launch(_forward, rate, *inputs, seeds, out, log_sum)
        ctx.save_for_backward(*inputs, seeds, out, log_sum)
        ctx.rate = rate
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, out, log_sum = ctx.saved_tensors
        shared = log_sum, grads[0].contiguous(), torch.empty_like(log_sum)
        d_q, d_k, d_v, d_u, d_w = map(torch.empty_like, inputs[:5])
        _launch(_backward_queries, ctx.rate, *inputs, out, *shared, d_q, d_u)
        _launch(_backward_keys, ctx.rate, *inputs, *shared, d_k, d_w)
        _launch(_backward_keys, ctx.rate, *inputs, *shared, d_v, None)
        return None, d_q, d_k, d_v, d_u, d_w, None


def fused_attention(
    q: Tensor, k: Tensor, v: Tensor, u: Tensor | None, w: Tensor | None, mask: Tensor | None, rate: float
) -> Tensor:
    """`mask` [G, J, H] is added to the scores."""

    def or_zeros(x: Tensor | None, like: Tensor) -> Tensor:  # fewer kinds of kernel to compile
        return like.new_zeros(like.shape[:-1], dtype=torch.float32) if x is None else x

    return _Attention.apply(float(rate), q, k, v, or_zeros(u, q), or_zeros(w, k), or_zeros(mask, k))
