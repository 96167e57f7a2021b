"""What the engines say at the places that a report shows, as plain arrays.

Inputs are encoded as in `Rows.x`. Values of y are on the table's own scale, and counts are per
unit of exposure; a component, which is added to others, stays on the scale that is fitted.
"""

from dataclasses import dataclass, field

from gpbayes.records.comparison import EngineFit
from gpbayes.records.summary import Summary
from gpbayes.tables.arrays import Mask, Matrix, Vector
from gpbayes.tables.encoding import Rows


@dataclass(frozen=True)
class Curve:
    """One engine's answer at some rows."""

    centre: Vector  # The posterior mean, or the median where `Problem.skewed`.
    lower: Vector
    upper: Vector
    sd: Vector  # Before any transform is undone; for a rate, that of its log.
    obs_lower: Vector | None = None
    obs_upper: Vector | None = None
    difference: Vector | None = None  # Of this centre from the closed form's, in its sds.


@dataclass(frozen=True)
class Marks:
    """Observations, placed along one input."""

    x: Vector
    y: Vector
    error: Vector | None = None
    exposure: Vector | None = None  # Times `y`, it gives the counts.


@dataclass(frozen=True, kw_only=True)
class View:
    """Some rows, and each engine's answer there, the closed form's first."""

    rows: Rows
    curves: dict[str, Curve] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Transect(View):
    """The function along one input, with the others held still."""

    along: int
    data: Marks | None = None
    gaps: Matrix | None = None  # The start and end of each stretch without observations.

    @property
    def x(self) -> Vector:
        """The input that varies."""
        return self.rows.x[:, self.along]


@dataclass(frozen=True, kw_only=True)
class Sheet(View):
    """The function on a grid of two inputs. The first varies fastest in `rows`."""

    inputs: tuple[int, int]
    x: Vector
    y: Vector
    places: Matrix  # The positions of the observations.
    observed: Vector  # The values of the observations.
    sampled: Mask | None = None  # The ground near an observation, on a finer grid: (y, x).
    to_scale: bool = False  # Both inputs are distances in one unit, or degrees.


@dataclass(frozen=True, kw_only=True)
class RowSample(View):
    """The function at scattered rows: some of the table's own, or an outside engine's."""

    observed: Vector | None = None


@dataclass(frozen=True)
class SiteHeatMap:
    """The fitted function at every site and time of a table that follows sites over time."""

    count: int  # This counts all sites, though a report has room for only some.
    time: int  # The position of that input.
    times: Vector
    shown: Matrix  # The inputs of each site of `fitted`, from the lowest to the highest.
    fitted: Matrix  # (site, time); NaN where nothing was predicted.
    coordinates: tuple[int, ...]  # The inputs that place a site.
    places: Matrix  # The position of every site: (site, coordinate).
    levels: Vector  # The function at each site, averaged over time.
    inputs: Matrix | None = None  # Those of every site, which name it.


@dataclass(frozen=True)
class Scene:
    """The fit. Which parts it has depends on the inputs."""

    series: Transect | None = None  # With one input, this is the whole series.
    detail: Transect | None = None  # The end of the series, if the whole is too fine to read.
    forecast: Transect | None = None
    sheet: Sheet | None = None  # Two inputs.
    # With more inputs, a slice along each shows partial residuals.
    slices: tuple[Transect, ...] = ()
    panels: tuple[Transect, ...] = ()  # One for each of some sites or groups.
    sites: SiteHeatMap | None = None
    # The run's own predictions for each site, or for a lone series whose exposure changes.
    by_site: tuple[Transect, ...] = ()
    sample: RowSample | None = None
    errors: dict[str, str] = field(default_factory=dict)  # Of engines that failed to predict.


@dataclass(frozen=True)
class Aside:
    """Two engines compared on a subset of the rows, or at one set of hyperparameters."""

    scene: Scene
    one_point: bool  # Both were given the same hyperparameters.


@dataclass(frozen=True)
class Component:
    """One additive part of the function, without the mean."""

    name: str
    transect: Transect
    cycles: int = 0  # For a long season: how many of its last cycles are shown.
    size: float | None = None  # For a season: from the trough of its mean to the peak.


@dataclass(frozen=True)
class Column:
    """One engine's hyperparameters."""

    engine: str
    subset: bool
    fit: EngineFit
    posterior: dict[str, Summary]


@dataclass(frozen=True)
class MarginalDensity:
    """One hyperparameter's prior and posteriors, as densities of its log if it is a scale."""

    name: str
    x: Vector
    prior: Vector
    posteriors: dict[str, Vector]  # By engine, on the rows that were checked.


@dataclass(frozen=True)
class Pull:
    """How far the priors move the fit from maximum likelihood to the MAP estimate."""

    parameter: str  # The one that moves most, by the ratio of its two values.
    largest: float  # The largest gap between the two curves, on the table's scale.
    in_sds: float  # The largest gap in posterior sds of the function.


@dataclass(frozen=True)
class Ranks:
    """How each chain's share of the draws below a pooled quantile departs from the pool's."""

    name: str
    quantiles: Vector
    departures: Matrix  # (chain, quantile)


@dataclass(frozen=True)
class MedianBand:
    """A median and an equal-tailed interval."""

    lower: Vector
    median: Vector
    upper: Vector


@dataclass(frozen=True)
class Correlation:
    """How alike one component is at two rows that are some distance apart."""

    component: str
    columns: tuple[int, ...]  # Of `Rows.x`; several if they share a lengthscale.
    distance: Vector
    prior: MedianBand
    fitted: MedianBand | None = None


@dataclass(frozen=True)
class PriorView:
    """What the model believes before it sees y."""

    along: int
    x: Vector
    functions: Matrix  # (draw, x), on the scale that is fitted.
    correlations: tuple[Correlation, ...]


@dataclass(frozen=True)
class PlotData:
    """All that the report of a run shows beyond the run's own record."""

    scene: Scene
    asides: tuple[Aside, ...] = ()
    components: tuple[Component, ...] = ()
    columns: tuple[Column, ...] = ()
    prior_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    marginals: tuple[MarginalDensity, ...] = ()
    pull: Pull | None = None
    ranks: tuple[Ranks, ...] = ()
    prior: PriorView | None = None
    same_draws: bool = False  # Whether the engines in `scene` were given the same hyperparameters.
