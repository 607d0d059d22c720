"""Paths through candidates that gain the most: one, or as many as pay for themselves.

`gains` [K, M] is what each candidate adds to a path, or -inf, and `costs` is from `Candidates.link_costs`.
A path [K] holds a candidate for each keyframe, or -1.
"""

from collections.abc import Callable

import numpy as np

# An assignment's time grows with the square of its keyframes, so a long shot is settled a block at a time.
BLOCK, CONTEXT = 64, 12


def best_path(
    gains: np.ndarray, costs: np.ndarray, return_costs: Callable[[int, int], np.ndarray], least: float = 0
) -> np.ndarray:
    """Viterbi's path, which may start and end anywhere.

    Beyond the links' reach, the best path so far may still go on, at `return_costs(its last node, keyframe)`
    [M], which are `least` or more. A node is a candidate's flat index.
    """
    count, reach, width, _ = costs.shape
    totals = np.full((reach + count, width), -np.inf)  # keyframe k is row reach + k
    origins = np.full((count, width), -1)
    columns, left, left_total = np.arange(width), -1, 0.0
    for key in range(count):
        if key > reach and totals[key - 1].max() > left_total:
            left, left_total = (
                (key - 1 - reach) * width + int(totals[key - 1].argmax()),
                totals[key - 1].max(),
            )
        ways = (totals[key : key + reach][::-1, :, None] - costs[key]).reshape(-1, width)
        way = ways.argmax(axis=0)
        total, origin = ways[way, columns], (key - 1 - way // width) * width + way % width
        if left >= 0 and left_total - least > total.min():
            returned = left_total - return_costs(left, key)
            total, origin = np.maximum(total, returned), np.where(returned > total, left, origin)
        totals[reach + key], origins[key] = gains[key] + total.clip(0), np.where(total > 0, origin, -1)
    path, node = np.full(count, -1), int(totals[reach:].argmax())
    while node >= 0:
        path[node // width], node = node % width, origins.flat[node]
    return path


def _following(gains: np.ndarray, costs: np.ndarray, birth: float) -> np.ndarray:
    """For each node, how many nodes later its path goes on: 0 if it is on none, and -1 if it is the last.

    It is an assignment: each node is followed by a later node, by a path's end, or, if unused, by itself.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    steps, width, usable = np.zeros(gains.size, int), gains.shape[1], np.isfinite(gains.ravel())
    if not usable.any():
        return steps
    key, gap, early, late = np.nonzero(costs < birth)
    sources, targets = (key - 1 - gap) * width + early, key * width + late
    kept = (key > gap) & usable[sources.clip(0)] & usable[targets]
    nodes, links = np.flatnonzero(usable), costs[key, gap, early, late][kept]
    sources, targets = nodes.searchsorted(sources[kept]), nodes.searchsorted(targets[kept])
    # A node's gain counts as it is left, and a link saves its target the cost of a birth.
    size, own, flat = len(nodes), np.arange(len(nodes)), np.maximum(gains.flat[nodes], -birth)
    rows, columns = np.r_[sources, own, own], np.r_[targets, own, size + own]
    weights = np.r_[links - flat[sources], np.zeros(size), birth - flat]
    graph = coo_array((weights - weights.min() + 1, (rows, columns)), (size, 2 * size))
    following = min_weight_full_bipartite_matching(graph.tocsr())[1]
    steps[nodes] = np.where(following < size, nodes[following % size] - nodes, -1)
    return steps


def all_paths(gains: np.ndarray, costs: np.ndarray, birth: float) -> list[np.ndarray]:
    """The best set of paths that share no candidate, when each costs `birth`; the best path first."""
    (count, width), steps = gains.shape, []
    for start in range(0, count, BLOCK):
        seen = slice(max(start - CONTEXT, 0), start + BLOCK + CONTEXT)
        own = _following(gains[seen], costs[seen], birth)[(start - seen.start) * width :]
        steps += own[: BLOCK * width].tolist()
    paths = []
    for node in np.flatnonzero(steps).tolist():
        nodes = []
        while step := steps[node]:  # each is cleared once it is taken, in case two blocks disagree
            nodes.append(node)
            steps[node], node = 0, node + max(step, 0)
        if nodes:
            path, (keys, places) = np.full(count, -1), np.divmod(nodes, width)
            path[keys] = places
            paths.append((gains.flat[nodes].sum(), path))
    return [path for _, path in sorted(paths, key=lambda pair: -pair[0])]
