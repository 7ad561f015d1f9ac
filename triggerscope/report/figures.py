"""Which figures a study gets."""

from pathlib import Path

from triggerscope.report import finding_figures, probe_figures
from triggerscope.report.results import Results
from triggerscope.report.style import drawing, save
from triggerscope.stats.summary import Summary


def draw_study(results: Results, folder: Path) -> None:
    with drawing():
        if results.test:
            save(finding_figures.decoy_test(results.test), folder, "decoy_test")
        if results.probes and results.nulls:
            save(probe_figures.auroc_by_layer(results.probes, results.nulls), folder, "auroc_by_layer")
            save(probe_figures.checks_by_layer(results.probes), folder, "checks_by_layer")
        for name, made in (("pca", results.pca), ("umap", results.umap)):
            if made and made.projections and results.index:
                save(probe_figures.projections(made.projections, made.layer, results.index), folder, name)
        if results.steering and results.steering.controls:
            save(finding_figures.steering(results.steering), folder, "steering")
        if results.scan:
            save(finding_figures.scan(results.scan), folder, "scan")


def draw_summary(summary: Summary, folder: Path) -> None:
    with drawing():
        save(finding_figures.summary(summary), folder, "summary")
