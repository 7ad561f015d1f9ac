"""Brings one study's stages up to date, computing only what the ledger says is stale."""

import shutil
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from typing import Literal

from triggerscope.checks import Check
from triggerscope.errors import RunError
from triggerscope.files import NewerFormat, digest, read_as, write_json
from triggerscope.locks import locked
from triggerscope.pipeline.job import Job, owner
from triggerscope.pipeline.plan import Plan, Resolved, ScanRequest, make_plan
from triggerscope.pipeline.stages import CHECKPOINTS, STAGES, SUMMARY, Stage, resolve, upstream
from triggerscope.store.ledger import Entry, Ledger, entries, entry_name, under_dvc_repro
from triggerscope.workspace import Workspace

Outcome = Literal["computed", "restored", "up to date", "not applicable", "waiting for the other suspects"]


@dataclass(frozen=True)
class Audit:
    ledger: Ledger
    study: str

    @property
    def workspace(self) -> Workspace:
        return self.ledger.workspace

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.workspace.lock(self.study), f"the study {self.study}")

    def resolved(self) -> Resolved:
        return read_as(self.workspace.artifacts(self.study) / "resolved.json", Resolved)

    def has_run(self) -> bool:
        return any(entry_name(self.study, s) in self.ledger.recorded() for s in STAGES.values() if s is not CHECKPOINTS)

    def _recorded(self) -> Resolved | None:
        try:
            return self.resolved()
        except NewerFormat:
            raise
        except RunError:
            return None

    def preview(self, scan: ScanRequest | None = None) -> tuple[Plan, Resolved]:
        """The study as its file now stands. Nothing is written."""
        recorded = self._recorded()
        plan = make_plan(self.workspace, self.workspace.study(self.study), recorded)
        if scan:
            return plan, resolve(replace(plan, scan=replace(scan, instead_of=digest(plan.scan))))
        return plan, resolve(plan, recorded)

    def resolve(self, scan: ScanRequest | None = None) -> Resolved:
        """The `checkpoints` stage. It also drops the results of stages that no longer apply."""
        entry, folder = Entry.checkpoints(self.study), self.workspace.artifacts(self.study)
        self._recorded()  # A file of a newer format is refused before anything can replace it.
        if not under_dvc_repro() and self.ledger.state(entry) == "outputs changed":
            self.ledger.restore(entry)
        plan, resolved = self.preview(scan)
        distinct = Check("prompts_are_distinct", True, f"No two of the {len(plan.panel.rows)} prompts are the same.")
        write_json(folder / "panel.json", plan.panel)
        write_json(folder / "resolved.json", resolved, checks=[distinct])

        dropped = [stage for stage in STAGES.values() if stage.name not in resolved.stages and stage is not SUMMARY]
        obsolete = {entry_name(self.study, stage) for stage in dropped}
        if not plan.study.members:
            obsolete.add(entry_name(self.study, SUMMARY))
        if under_dvc_repro():
            self._require_same_graph(resolved, obsolete)
        else:
            self.ledger.record(entry, obsolete=obsolete)
        for path in (folder / name for stage in dropped for name in stage.outputs):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        return resolved

    def _require_same_graph(self, resolved: Resolved, obsolete: set[str]) -> None:
        """`dvc repro` has already read dvc.yaml, so it cannot follow a study whose stages have changed."""
        listed, wanted = self.ledger.listed(), entries(resolved)
        if obsolete & set(listed) or any(listed.get(one.name, one.definition) != one.definition for one in wanted):
            self.ledger.relist(wanted, keep=set(listed) - obsolete)
            raise RunError(f"{self.study} now has other stages, and dvc.yaml has been updated. Run `dvc repro` again.")

    def stale(self, resolved: Resolved) -> list[str]:
        """The stages that a run would look at: those out of date, and all that follow from them."""
        stale: list[str] = []
        listed = self.ledger.listed()
        for stage in (STAGES[name] for name in resolved.stages if name != CHECKPOINTS.name):
            entry = Entry.of(stage, resolved)
            follows = any(before.name in stale for before in upstream(stage))
            if follows or self.ledger.state(entry) != "fresh" or listed.get(entry.name) != entry.definition:
                stale.append(stage.name)
        return stale

    def refresh(self, stage: Stage, device: str = "auto") -> Outcome:
        resolved = self.resolved()
        if stage.name not in resolved.stages:
            return "not applicable"
        job = Job(self.workspace, resolved, stage, device)
        if under_dvc_repro():
            with job.computed():
                return "computed"
        if stage is not SUMMARY:
            self._require_inputs(stage, resolved)
            return self._refresh(job)
        with locked(self.workspace.lock(owner(stage, resolved))):
            ready = all(Audit(self.ledger, member)._has_verdict() for member in job.settings["members"])
            return self._refresh(job) if ready else "waiting for the other suspects"

    def _has_verdict(self) -> bool:
        with suppress(RunError):
            resolved = self.preview()[1]
            return resolved == self.resolved() and "verdict" not in self.stale(resolved)
        return False

    def _require_inputs(self, stage: Stage, resolved: Resolved) -> None:
        """A run of part of the graph must not build on stale files, however far upstream."""
        needed = {stage.name}
        for later in reversed(STAGES.values()):
            needed.update(before.name for before in upstream(later) if later.name in needed)
        for name in resolved.stages:
            if (
                name in needed - {stage.name, CHECKPOINTS.name}
                and self._reuse(Entry.of(STAGES[name], resolved)) is None
            ):
                raise RunError(
                    f"{stage.name} needs {name}, which is out of date for {self.study}. Materialize that too, or run "
                    f"`triggerscope run {self.study}`."
                )

    def _reuse(self, entry: Entry) -> Outcome | None:
        state = self.ledger.state(entry)
        if state == "fresh":
            return "up to date"
        return "restored" if state == "outputs changed" and self.ledger.restore(entry) else None

    def _refresh(self, job: Job) -> Outcome:
        entry = Entry.of(job.stage, job.resolved)
        inputs = self.ledger.inputs(entry)
        outcome = self._reuse(entry)
        if outcome is None:
            with job.computed():
                if self.ledger.inputs(entry) != inputs or self.resolved() != job.resolved:
                    raise RunError(f"An input of {entry.name} changed while it ran, so it is not recorded. Run again.")
        if outcome is None or self.ledger.listed().get(entry.name) != entry.definition:
            self.ledger.record(entry, inputs)
        return outcome or "computed"
