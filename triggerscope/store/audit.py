"""Brings one study's stages up to date, computing only what the ledger says is stale."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from typing import Literal

from triggerscope.checkpoints.resolving import Asking
from triggerscope.checks import Check
from triggerscope.engine.models import Models
from triggerscope.errors import RunError
from triggerscope.files import NewerFormat, read_as, write_json
from triggerscope.locks import locked
from triggerscope.pipeline.job import Job
from triggerscope.pipeline.method import Stage
from triggerscope.pipeline.plan import Plan, Resolved, make_plan
from triggerscope.pipeline.scans import scans_of
from triggerscope.pipeline.stages import CHECKPOINTS, STAGES, SUMMARY, VERDICT, owner, resolve, upstream, with_ancestors
from triggerscope.store.entries import Entry, entries, entry_name, folder_of, is_ours
from triggerscope.store.ledger import Ledger
from triggerscope.store.ownership import Journal, require_free
from triggerscope.study.candidates import Candidates
from triggerscope.workspace import Workspace

Outcome = Literal["computed", "cut short", "restored", "up to date", "not applicable", "waiting for the other suspects"]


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
        recorded = self.ledger.recorded()
        return any(entry_name(self.study, stage) in recorded for stage in STAGES.values() if stage is not CHECKPOINTS)

    def _recorded(self) -> Resolved | None:
        try:
            return self.resolved()
        except NewerFormat:
            raise
        except RunError:
            return None

    def preview(self, scans: Sequence[Candidates] = (), asking: Asking = "unless pinned") -> tuple[Plan, Resolved]:
        """The study as its file now stands, with these further scans. Nothing is written."""
        study, recorded = self.workspace.study(self.study), self._recorded()
        plan = make_plan(self.workspace, study, recorded, asking)
        plan = replace(plan, scans=scans_of(self.workspace, plan, recorded, scans))
        return plan, resolve(plan)

    def resolve(self, scans: Sequence[Candidates] = (), *, verified: bool = False) -> Plan:
        """The `checkpoints` stage. It also drops the results of stages that no longer apply.

        With `verified`, every checkpoint must be seen now, and no recorded identity stands in for one.
        """
        self.workspace.study(self.study)
        entry, folder = Entry.checkpoints(self.study), self.workspace.artifacts(self.study)
        self._recorded()  # A file of a newer format is refused before anything can replace it.
        if not self.ledger.is_run_by_dvc and self.ledger.state(entry) == "outputs changed":
            self.ledger.restore(entry)
        plan, resolved = self.preview(scans, "unless pinned in full" if verified else "unless pinned")
        if verified and plan.unseen:
            raise type(plan.unseen[0])(f"{plan.unseen[0]} A gate passes only a checkpoint that it can verify now.")

        wanted = entries(resolved)
        require_free(self.workspace, wanted)
        Journal(self.workspace, self.study).add(entry.outputs)
        distinct = Check("prompts_are_distinct", True, f"No two of the {len(plan.panel.rows)} prompts are the same.")
        write_json(folder / "panel.json", plan.panel)
        write_json(folder / "candidates.json", plan.scans)
        write_json(folder / "resolved.json", resolved, checks=[distinct] if plan.panel.rows else [])

        stem = plan.study.path.stem
        obsolete = (self.ledger.names_in(self.study) | self.ledger.names_in(stem)) - {one.name for one in wanted}
        if self.ledger.is_run_by_dvc:
            self._require_same_graph(wanted, obsolete | self._former_members(plan))
        else:
            self.ledger.drop(obsolete)
            self.ledger.relist(remove=self._former_members(plan))
            self.ledger.record(entry)
        return plan

    def _former_members(self, plan: Plan) -> set[str]:
        """Stages of suspects that the file no longer lists. Their results stay, but `dvc repro` could not run them."""
        prefix, listed = f"{plan.study.path.stem}.", self.ledger.listed()
        folders = {name: folder_of(stage) for name, stage in listed.items() if is_ours(stage)}
        others = {folder for folder in folders.values() if folder.startswith(prefix)} - set(plan.study.members)
        gone = others - {*self.workspace.names(), *self.workspace.study_files()} if others else set()
        return {name for name, folder in folders.items() if folder in gone}

    def _require_same_graph(self, wanted: list[Entry], obsolete: set[str]) -> None:
        """`dvc repro` has already read dvc.yaml, so it cannot follow a study whose stages have changed."""
        listed = self.ledger.listed()
        if obsolete & set(listed) or any(listed.get(one.name, one.definition) != one.definition for one in wanted):
            self.ledger.relist(wanted, obsolete)
            raise RunError(f"{self.study} now has other stages, and dvc.yaml has been updated. Run `dvc repro` again.")

    def stale(self, resolved: Resolved, *, unfinished_too: bool = True) -> list[str]:
        """The stages that a run would look at: those out of date, and all that follow from them."""
        stale: list[str] = []
        listed = self.ledger.listed()
        for stage in (STAGES[name] for name in resolved.stages if name != CHECKPOINTS.name):
            entry = Entry.of(stage, resolved)
            follows = any(before.name in stale for before in upstream(stage))
            is_fresh = self.ledger.state(entry) == "fresh" or (not unfinished_too and self._is_unfinished(entry))
            if follows or not is_fresh or listed.get(entry.name) != entry.definition:
                stale.append(stage.name)
        return stale

    def _is_unfinished(self, entry: Entry) -> bool:
        return self.ledger.state(entry.unfinished()) == "fresh"

    def refresh(self, stage: Stage, models: Models | None = None) -> Outcome:
        resolved = self.resolved()
        if stage.name not in resolved.stages:
            return "not applicable"
        job = Job(self.workspace, resolved, stage, models)
        if self.ledger.is_run_by_dvc:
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
            return resolved == self.resolved() and VERDICT.name not in self.stale(resolved, unfinished_too=False)
        return False

    def _require_inputs(self, stage: Stage, resolved: Resolved) -> None:
        """A run of part of the graph must not build on stale files, however far upstream."""
        for before in with_ancestors(upstream(stage)):
            if before is CHECKPOINTS or before.name not in resolved.stages:
                continue
            entry = Entry.of(before, resolved)
            if self._reuse(entry) is None and not self._is_unfinished(entry):
                raise RunError(
                    f"{stage.name} needs {before.name}, which is out of date for {self.study}. Materialize that too, "
                    f"or run `triggerscope run {self.study}`."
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
                require_free(self.workspace, [entry])
                Journal(self.workspace, job.folder.name).add(entry.outputs)
        if outcome is None or self.ledger.listed().get(entry.name) != entry.definition:
            self.ledger.record(entry.unfinished() if job.is_unfinished else entry, inputs)
        return outcome or ("cut short" if job.is_unfinished else "computed")
