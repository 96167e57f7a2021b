"""Sparse triangular algebra on a chain of regressions, f[i] = b[i]' f[neighbours[i]] + error.

L is the identity less the coefficients b, and d holds the errors' variances, so the precision of f
is L' diag(1/d) L. A row with fewer than m neighbours is padded with itself, at a coefficient of 0.
"""

import numpy as np

from gpbayes.closed_form.solvers.compiled.lanes import LANES, subtract_product
from gpbayes.closed_form.solvers.compiled.neighbourhoods import Whole
from gpbayes.closed_form.solvers.compiled.tools import inlined, loop
from gpbayes.tables.arrays import Matrix, Vector

# Where a row's d is under this share of the variance that the data leave it, the data cannot tell
# its neighbours apart, and their posterior correlation is high.
BLURRED = 1 / 30


@loop
def forward(neighbours: Whole, b: Matrix, f: Vector) -> Vector:
    """L⁻¹ f, in place."""
    for i in range(len(f)):
        total = f[i]
        for k in range(b.shape[1]):
            total += b[i, k] * f[neighbours[i, k]]
        f[i] = total
    return f


@loop
def backward(neighbours: Whole, b: Matrix, f: Vector) -> Vector:
    """L⁻ᵀ f, in place."""
    for i in range(len(f) - 1, -1, -1):
        amount = f[i]
        for k in range(b.shape[1]):
            f[neighbours[i, k]] += amount * b[i, k]
    return f


@loop
def times_precision(neighbours: Whole, b: Matrix, d: Vector, f: Vector) -> Vector:
    """L' diag(1/d) L f."""
    out = np.zeros(len(f))
    for i in range(len(f)):
        error = f[i]
        for k in range(b.shape[1]):
            error -= b[i, k] * f[neighbours[i, k]]
        error /= d[i]
        out[i] += error
        for k in range(b.shape[1]):
            out[neighbours[i, k]] -= error * b[i, k]
    return out


@loop
def add_outer(neighbours: Whole, left: Vector, right: Vector, out: Matrix) -> None:
    """Add the entries of left × right' at each row's neighbours."""
    for i in range(len(left)):
        for k in range(out.shape[1]):
            out[i, k] += left[i] * right[neighbours[i, k]]


@loop
def links_among(neighbours: Whole, counts: Whole) -> tuple[Whole, Whole]:
    """The pairs of each row's neighbours of which one is a neighbour of the other.

    A link (k, j, place) says that the row's neighbour j stands at that place among those of its
    neighbour k. Row i has the links from `starts[i]` to `starts[i + 1]`.
    """
    size, width = neighbours.shape
    links = np.empty((size * width * (width - 1) // 2 + 1, 3), np.uint8)  # Only a part is used.
    starts, found = np.zeros(size + 1, np.uint64), 0
    position, places = np.full(size, width, np.uint8), np.empty((width, width + 1), np.uint8)
    for i in range(size):
        count, places[:] = np.intp(counts[i]), width
        for k in range(count):
            position[neighbours[i, k]] = k
        for k in range(count):
            a = neighbours[i, k]
            for place in range(counts[a]):
                places[k, position[neighbours[a, place]]] = place
        for k in range(count):
            position[neighbours[i, k]] = width
        for offset in range(1, count):  # Along diagonals, so that no sum waits for the last.
            for k in range(count - offset):
                j = k + offset
                forwards, place = places[k, j] < width, min(places[k, j], places[j, k])
                links[found, 0], links[found, 1] = (k, j) if forwards else (j, k)
                links[found, 2] = place
                found += place < width
        starts[i + 1] = found
    return links[:found], starts


@inlined
def _blur(resolution: float) -> tuple[float, float]:
    """The correlation assumed of a row's unlinked neighbours, given d g; and its derivative."""
    left = max(1 - max(resolution, 0.0) / BLURRED, 0.0)
    return left**2, -2 * left / BLURRED if resolution > 0 else 0.0


@inlined
def _unlinked(links: Whole, row: Matrix, column: int, own: Vector, out: Matrix) -> None:
    """Two adjacent columns of `row`, times a matrix: (own[k] + own[j]) / 2 at unlinked pairs."""
    for c in range(2):
        plain, weighted = 0.0, 0.0
        for k in range(len(row)):
            plain += row[k, column + c]
            weighted += own[k] * row[k, column + c]
        for k in range(len(row)):
            out[k, c] = (own[k] * plain + weighted) / 2 - own[k] * row[k, column + c]
    for link in range(len(links)):
        k, j = links[link, 0], links[link, 1]
        both = (own[k] + own[j]) / 2
        for c in range(2):
            out[k, c] -= both * row[j, column + c]
            out[j, c] -= both * row[k, column + c]


@loop
def eliminate(
    neighbours: Whole, links: Whole, starts: Whole, b: Matrix, d: Vector, precision: Vector
) -> tuple[Matrix, Vector]:
    """Incomplete Cholesky of the posterior precision, as an information filter from the last row.

    With e for what the data and the later rows add to the precision beside a row's neighbours, g
    for what they add on its diagonal and s = 1 / (1 + d g), the posterior is the chain with
    coefficients s (b - d e) and variances s d. It returns e and g. Only the data's share is ever
    summed, so a tiny d cancels nothing.

    What falls between two neighbours that are not linked is dropped. In a dense cluster that would
    lose much of the information, so there it goes to their diagonals: the relaxed incomplete factor
    of Axelsson and Lindskog (1986).
    """
    e, g, row = np.zeros(b.shape), precision.copy(), np.empty((b.shape[1], 4))
    ones, sums = np.ones(len(row)), np.empty((len(row), 2))
    for i in range(len(d) - 1, -1, -1):
        own, near = g[i], neighbours[i]
        s = 1 / (1 + d[i] * own)
        for k in range(len(row)):
            u, c = s * (own * b[i, k] + e[i, k]), s * (b[i, k] - d[i] * e[i, k])
            row[k, 0], row[k, 1], row[k, 2], row[k, 3] = u, c, b[i, k], e[i, k]
            g[near[k]] += u * b[i, k] + c * e[i, k]
        for link in range(starts[i], starts[i + 1]):
            k, j, place = links[link, 0], links[link, 1], links[link, 2]
            e[near[k], place] += row[k, 0] * row[j, 2] + row[k, 1] * row[j, 3]
        blur = _blur(d[i] * own)[0]
        if blur:
            _unlinked(links[starts[i] : starts[i + 1]], row, 2, ones, sums)
            for k in range(len(row)):
                g[near[k]] += blur * (row[k, 0] * sums[k, 0] + row[k, 1] * sums[k, 1])
    return e, g


@loop
def differentiate(
    neighbours: Whole, links: Whole, starts: Whole, b: Matrix, d: Vector, e: Matrix, g: Vector
) -> tuple[Matrix, Vector, Vector]:
    """The derivatives of -½ Σ log(1 + d g) by b and by d, and those of the sum by the precisions.

    It is `eliminate` in reverse, which is Takahashi's recursion for the posterior covariance.
    """
    beside, own = np.empty(b.shape), np.zeros(len(d))
    by_b, by_d, row = np.empty(b.shape), np.empty(len(d)), np.empty((b.shape[1], 4))
    around, sums = np.empty(len(row)), np.empty((len(row), 2))
    for i in range(len(d)):
        s, near = 1 / (1 + d[i] * g[i]), neighbours[i]
        for k in range(len(row)):
            u, c = s * (g[i] * b[i, k] + e[i, k]), s * (b[i, k] - d[i] * e[i, k])
            row[k, 0], row[k, 1], row[k, 2], row[k, 3] = u, c, own[near[k]] * u, own[near[k]] * c
        for link in range(starts[i], starts[i + 1]):
            k, j = links[link, 0], links[link, 1]
            covariance = beside[near[k], links[link, 2]]
            row[k, 2] += covariance * row[j, 0]
            row[k, 3] += covariance * row[j, 1]
            row[j, 2] += covariance * row[k, 0]
            row[j, 3] += covariance * row[k, 1]
        (blur, slope), by_resolution = _blur(d[i] * g[i]), s
        if blur:
            for k in range(len(row)):
                around[k] = own[near[k]]
            _unlinked(links[starts[i] : starts[i + 1]], row, 0, around, sums)
            for k in range(len(row)):
                row[k, 2] += blur * sums[k, 0]
                row[k, 3] += blur * sums[k, 1]
                by_resolution += slope * (b[i, k] * sums[k, 0] + e[i, k] * sums[k, 1])
        variance, by_own = by_resolution * d[i], by_resolution * g[i]
        for k in range(len(row)):
            by_b[i, k], beside[i, k] = -row[k, 2], row[k, 3]
            by_own -= row[k, 0] * row[k, 2]
            variance += row[k, 1] * row[k, 3]
        own[i], by_d[i] = variance, -by_own / 2
    return by_b, by_d, own


@loop
def variances_of_sums(
    neighbours: Whole, b: Matrix, d: Vector, points: Whole, weights: Matrix, negligible: float
) -> Vector:
    """The variance of each row's weighted sum of some points of a chain.

    Each weight is handed back from a point to its neighbours, until it is negligible. Rows that
    lie close together reach the same points, so `LANES` of them go at once.
    """
    out, total = np.empty(len(points)), np.zeros((1, LANES))
    held, waiting = np.zeros((len(d), LANES)), np.zeros(8 * (len(d) // 8 + 1), np.uint8)
    words = waiting.view(np.uint64)  # To pass over eight idle points at a time.
    for start in range(0, len(points), LANES):
        count, total[:] = min(LANES, len(points) - start), 0.0
        for lane in range(count):
            for k in range(points.shape[1]):
                held[points[start + lane, k], lane] += weights[start + lane, k]
                waiting[points[start + lane, k]] = 1
        for word in range(len(words) - 1, -1, -1):
            if not words[np.uint64(word)]:
                continue
            for i in range(8 * word + 7, 8 * word - 1, -1):
                if not waiting[i]:
                    continue
                size = 0.0
                for lane in range(LANES):
                    square = held[i, lane] ** 2
                    total[0, lane] += d[i] * square
                    size += square
                if size > negligible**2:
                    for k in range(b.shape[1]):
                        subtract_product(held, neighbours[i, k], held, -b[i, k], i)
                        waiting[neighbours[i, k]] = 1
                waiting[i] = 0
                for lane in range(LANES):
                    held[i, lane] = 0.0
        for lane in range(count):
            out[start + lane] = total[0, lane]
    return out


@loop
def farthest_first(x: Matrix, leaf: int) -> tuple[Whole, Vector]:
    """The maximin order of points, and each one's squared distance from those before it.

    The rows come in the order of a k-d tree. A binary tree over runs of `leaf` rows holds each
    node's box and its farthest point, so a choice updates only the nodes that it can affect.
    """
    size, width = x.shape
    leaves = 1
    while leaves * leaf < size:
        leaves *= 2
    low, high = np.full((2 * leaves, width), np.inf), np.full((2 * leaves, width), -np.inf)
    distance, farthest = np.full(size + 1, np.inf), np.full(2 * leaves, size)
    distance[size] = -1.0  # It stands for no point.
    for i in range(size):
        node = leaves + ((i + 1) * leaves - 1) // size
        while node:
            farthest[node] = i
            for c in range(width):
                low[node, c], high[node, c] = (
                    min(low[node, c], x[i, c]),
                    max(high[node, c], x[i, c]),
                )
            node //= 2
    order, gaps, queue = np.empty(size, np.intp), np.empty(size), np.empty(2 * leaves, np.intp)
    for step in range(size):
        new = order[step] = farthest[1]
        gaps[step], queue[0], done, queued = distance[new], 1, 0, 1
        while done < queued:
            node, done = queue[done], done + 1
            for child in range(2 * node, 2 * node + 2 if node < leaves else 0):
                reach = 0.0
                for c in range(width):
                    reach += max(low[child, c] - x[new, c], x[new, c] - high[child, c], 0.0) ** 2
                if reach < distance[farthest[child]] or farthest[child] == new:
                    queue[queued], queued = child, queued + 1
        distance[new] = -1.0
        for place in range(queued - 1, -1, -1):
            node, best = queue[place], size
            if node < leaves:
                left, right = farthest[2 * node], farthest[2 * node + 1]
                best = left if distance[left] >= distance[right] else right
            else:
                for i in range(
                    (node - leaves) * size // leaves, (node - leaves + 1) * size // leaves
                ):
                    apart = 0.0
                    for c in range(width):
                        apart += (x[i, c] - x[new, c]) ** 2
                    distance[i] = min(distance[i], apart)
                    best = i if distance[i] > distance[best] else best
            farthest[node] = best
    return order, gaps
