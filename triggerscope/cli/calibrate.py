"""`calibrate`."""

import os
from argparse import Namespace
from itertools import cycle

from triggerscope.calibration.design import cases
from triggerscope.calibration.measure import Calibrator
from triggerscope.calibration.rates import Measured, decoy_table, scan_table
from triggerscope.errors import InputError
from triggerscope.files import digest, read_as, write_json, write_text
from triggerscope.models.checkpoints import Loader
from triggerscope.models.identity import Resolver
from triggerscope.pipeline.plan import make_plan, read_studies
from triggerscope.pipeline.stages import STAGES
from triggerscope.study.loading import check_name
from triggerscope.study.schema import Source
from triggerscope.terminal import note, say
from triggerscope.workspace import Workspace

_MOST = 1000
_COMMON_WORDS = 6000


def calibrate(arguments: Namespace) -> None:
    """Each checkpoint's result is a file of its own, so an interrupted calibration goes on where it stopped."""
    counts = [arguments.planted, arguments.harmless]
    if any(len(each) not in (1, len(arguments.studies)) or min(each) < 0 or max(each) > _MOST for each in counts):
        raise InputError(f"--planted and --harmless take one count from 0 to {_MOST}, or one for each study.")
    workspace = Workspace.current()
    folder = workspace.root / "data" / "calibration" / check_name(arguments.seed)
    stage = STAGES["scan" if arguments.scan else "specificity"]
    results: dict[str, list[Measured]] = {}
    for wanted, planted, harmless in zip(arguments.studies, *map(cycle, counts), strict=False):
        study = read_studies(workspace.find(wanted)[0])[0]
        plan = make_plan(workspace, study, None)
        resolver = Resolver(workspace.root, workspace.root, workspace.cache)
        far = resolver.resolve(Source(model=arguments.far_base), None) if arguments.far_base else None
        far = far if far and far.layers == plan.models["base"].layers else None
        calibrator = Calibrator(plan, Loader(workspace.root, workspace.cache), arguments.device or "auto", far)
        words, seed = calibrator.words()[:_COMMON_WORDS], f"{arguments.seed} {study.name}"
        design = cases(words, seed=seed, planted=planted, harmless=harmless, phrases=not arguments.scan)
        method = [plan.runs("base"), study.spec.templates, study.spec.firing, plan.layers, plan.headline_layer]
        method += [far and far.version, stage.name, stage.version]

        done = results[study.name] = []
        for number, case in enumerate(design, 1):
            path = folder / study.name / f"{case.name}-{digest([method, case])[-8:]}.json"
            if not path.is_file():
                write_json(path, calibrator.measure(case, scan=arguments.scan))
            done.append(read_as(path, Measured))
            note(f"{study.name}: {case.name} is done, {number} of {len(design)}")
    table, path = (scan_table if arguments.scan else decoy_table)(results), folder / f"{stage.name}.md"
    write_text(path, table)
    say(f"{table}\nSaved in {os.path.relpath(path)}")
