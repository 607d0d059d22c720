"""Paths through candidates that gain the most: one, or as many as pay for themselves.

`gains` [K, M] is what each candidate adds to a path, or -inf, and `costs` is `Candidates.link_costs`. A path
[K] holds a candidate for each keyframe, or -1.
"""

from collections.abc import Callable

import numpy as np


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


def all_paths(gains: np.ndarray, costs: np.ndarray, birth: float) -> list[np.ndarray]:
    """The best set of paths that share no candidate, when each costs `birth`; the best path first.

    It is an assignment: each node is followed by a later node, by a path's end, or, if unused, by itself.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    count, _, width, _ = costs.shape
    size, flat = gains.size, np.maximum(gains.ravel(), -birth)
    key, gap, early, late = np.nonzero(costs < birth)
    sources, targets = (key - 1 - gap) * width + early, key * width + late
    usable = np.isfinite(gains.flat[sources] + gains.flat[targets])
    sources, targets, links = sources[usable], targets[usable], costs[key, gap, early, late][usable]
    # A node's gain counts as it is left, and a link saves its target the cost of a birth.
    nodes = np.arange(size)
    rows, columns = np.r_[sources, nodes, nodes], np.r_[targets, nodes, size + nodes]
    weights = np.r_[links - flat[sources], np.zeros(size), birth - flat]
    graph = coo_array((weights - weights.min() + 1, (rows, columns)), (size, 2 * size))
    following = min_weight_full_bipartite_matching(graph.tocsr())[1]
    paths = []
    for node in np.setdiff1d(nodes, following).tolist():
        path, gain = np.full(count, -1), 0.0
        while node < size:
            path[node // width], gain, node = node % width, gain + flat[node], following[node]
        paths.append((gain, path))
    return [path for _, path in sorted(paths, key=lambda pair: -pair[0])]
