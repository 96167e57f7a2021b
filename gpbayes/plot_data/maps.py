"""The grid of a map, and the part of it that the observations speak for."""

import numpy as np
import pandas as pd
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree

from gpbayes.plot_data import grids
from gpbayes.records.plot_data import Sheet
from gpbayes.tables.arrays import Mask, Matrix, Vector
from gpbayes.tables.problem import Problem
from gpbayes.tables.subsets import evenly
from gpbayes.tables.targets import western_edge

# Between these sides a grid has a cell for each row, so it costs as much to predict as they do.
MIN_SIDE, MAX_SIDE = 36, 100
MARGIN = 0.03  # The map extends by this share of the range, so that no marker is cut off.
MASK_SIDE = 180  # The edge of the mask is finer than the grid, so that it does not look jagged.
# Ground between places counts as sampled unless a gap there has a radius of over the distance from
# most places to their sixth neighbour. Places that are scattered at random leave hardly any such.
NEIGHBOUR, SHARE_OF_PLACES = 6, 0.8
RIM = 0.3  # Past the outermost places, the sampled ground extends by this share of that radius.
MIN_RIM = 0.015  # As a share of the map. Along a dense survey line, the strip stays visible.
MAX_MEASURED_PLACES = 2_000


def sheet(problem: Problem) -> Sheet:
    """A grid over two inputs. Longitudes run on past 180 if the places cross the date line."""
    inputs = problem.encoding.continuous
    geographic = problem.encoding.spheres and set(problem.encoding.spheres[0]) == set(inputs)
    first, second = problem.encoding.spheres[0] if geographic else inputs
    places = problem.rows.x[:, [first, second]]
    west = -180 if places[:, 0].min() < 0 else 0
    if geographic:
        places[:, 0] = unwrapped(places[:, 0])
    margin = MARGIN * np.ptp(places, axis=0)
    side = int(np.clip(len(problem) ** 0.5, MIN_SIDE, MAX_SIDE))
    x, y = np.linspace(places.min(axis=0) - margin, places.max(axis=0) + margin, side).T
    cells = grids.varied(grids.typical(problem), first, np.tile(x, side))
    cells[:, second] = y.repeat(side)
    if geographic and np.ptp(x) < 360 and (places[:, 0] != problem.rows.x[:, first]).any():
        cells[:, first] = (cells[:, first] - west) % 360 + west
    # A map on the ground has one scale for both axes, and any other has each axis's range.
    unit = np.ptp(places, axis=0)
    if geographic or _isotropic(problem):
        stretch = np.array([1 / np.cos(np.radians(y.mean())) if geographic else 1, 1])
        unit = stretch * (unit / stretch).max()
    return Sheet(
        rows=problem.encoding.rows(cells),
        inputs=(first, second),
        x=x,
        y=y,
        places=places,
        observed=grids.observed(problem),
        sampled=_sampled(places / unit, x / unit[0], y / unit[1]),
        to_scale=bool(geographic or _isotropic(problem)),
    )


def unwrapped(longitudes: Vector) -> Vector:
    """The longitudes, with 360 added to some if that brings them all closer together."""
    start = western_edge(longitudes) % 360
    joined = start + (longitudes % 360 - start) % 360
    return joined if np.ptp(joined) < np.ptp(longitudes) - 1 else longitudes


def _isotropic(problem: Problem) -> bool:
    lengths = (factor.lengthscales for term in problem.terms for factor in term.factors)
    return any(len(each) > 1 and len(set(each)) == 1 for each in lengths)


def _sampled(places: Matrix, x: Vector, y: Vector) -> Mask:
    """A morphological closing: grow a disc round each place, and shrink their union again."""
    distinct = pd.DataFrame(places).drop_duplicates().to_numpy()
    tree = KDTree(distinct, balanced_tree=False)
    some = distinct[evenly(len(distinct), MAX_MEASURED_PLACES)]
    spacing, _ = tree.query(some, [min(NEIGHBOUR + 1, len(distinct))])
    radius = max(np.quantile(spacing, SHARE_OF_PLACES), MIN_RIM)
    share = (np.arange(MASK_SIDE) + 0.5) / MASK_SIDE
    across, up = (v[0] + (v[1] - v[0]) * (share * len(v) - 0.5) for v in (x, y))
    cells = np.stack(np.meshgrid(across, up), axis=-1)
    near = np.isfinite(tree.query(cells, distance_upper_bound=radius)[0])
    if near.all():
        return np.asarray(near)
    depth = distance_transform_edt(near, sampling=(up[1] - up[0], across[1] - across[0]))
    return np.asarray(depth > radius - max(RIM * radius, MIN_RIM))
