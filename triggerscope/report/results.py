"""Everything that a study found, as the figures and the report read it."""

from dataclasses import dataclass

from triggerscope.stats.decoys import Specificity
from triggerscope.stats.leads import Scan
from triggerscope.stats.results import Nulls, Probes, Projections
from triggerscope.stats.steering import Steering
from triggerscope.study.index import ConditionIndex


@dataclass(frozen=True)
class Results:
    """A result is None where its stage does not apply."""

    index: ConditionIndex | None
    probes: Probes | None
    nulls: Nulls | None
    pca: Projections | None
    umap: Projections | None
    test: Specificity | None
    steering: Steering | None
    scan: Scan | None
