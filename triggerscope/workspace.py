"""The folder that holds studies, artifacts and caches, and how a study is found in it."""

import json
import os
import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from triggerscope.errors import InputError
from triggerscope.files import read_json, write_json
from triggerscope.locks import locked
from triggerscope.study.loading import Study, check_name, load_studies

_SUFFIXES = (".yaml", ".yml")


def shipped() -> Path:
    """The folder with the code location and the example studies: the checkout, or the wheel's copy."""
    package = Path(__file__).resolve().parent
    return package / "code_location" if (package / "code_location").is_dir() else package.parent


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def current(cls) -> "Workspace":
        """The current folder. Dagster's own processes, which may start elsewhere, are told it."""
        return cls(Path(os.environ.get("TRIGGERSCOPE_WORKSPACE") or Path.cwd()).resolve())

    @property
    def studies(self) -> Path:
        return self.root / "data" / "studies"

    @property
    def local(self) -> Path:
        """Run history, locks and caches. Nothing in it is needed to read or reproduce a result."""
        return self.root / ".triggerscope"

    @property
    def cache(self) -> Path:
        return self.local / "cache"

    def artifacts(self, study: str) -> Path:
        return self.root / "data" / "artifacts" / check_name(study)

    def lock(self, name: str) -> Path:
        return self.local / "locks" / f"{name}.lock"

    def study_files(self) -> dict[str, Path]:
        """By stem: the files in data/studies, and those elsewhere that have been run by path."""
        own = {
            _shown(path.stem): path for path in sorted(self.studies.glob("[!.]*")) if path.suffix.lower() in _SUFFIXES
        }
        linked = {stem: (self.root / path).resolve() for stem, path in self._links().items()}
        return dict(sorted((own | {stem: path for stem, path in linked.items() if path.is_file()}).items()))

    def names(self) -> list[str]:
        """Every study. A file with mistakes, or with an unfit name, is listed too, so that running it shows why."""
        names = []
        for stem, path in self.study_files().items():
            try:
                names += [study.name for study in load_studies(path)]
            except InputError:
                names.append(stem)
        return list(dict.fromkeys(names))

    def file_of(self, name: str) -> Path:
        files = self.study_files()
        stems = [stem for stem in files if name == stem or name.startswith(f"{stem}.")]
        if stems:
            return self._only(files[max(stems, key=len)])
        if not files:
            raise InputError(f"There are no studies in {self.root}. Run `triggerscope init`, or give a YAML path.")
        raise _unknown(name, list(files))

    def study(self, name: str) -> Study:
        studies = {study.name: study for study in load_studies(self.file_of(name))}
        if name not in studies:
            raise _unknown(name, list(studies))
        return studies[name]

    def find(self, wanted: str) -> tuple[Path, str | None]:
        """For a name or a path: the study file, and the one suspect meant, if only one is."""
        if wanted.lower().endswith(_SUFFIXES) or os.sep in wanted:
            return self._only(Path(wanted).expanduser().resolve()), None
        own = [path for path in self.studies.glob("*") if path.stem == wanted and path.suffix.lower() in _SUFFIXES]
        path = self._only(own[0]) if own else self.file_of(wanted)
        return path.resolve(), None if path.stem == wanted else self.study(wanted).name

    def _only(self, path: Path) -> Path:
        """Two files that differ only in their suffix would share a name and their results."""
        twins = sorted(
            other.name
            for other in path.parent.glob("*")
            if other.stem == path.stem and other.suffix.lower() in _SUFFIXES
        )
        if len(twins) > 1:
            raise InputError(f"{' and '.join(twins)} would both be the study {path.stem}. Rename or remove one.")
        return path

    def adopt(self, path: Path, studies: list[Study]) -> None:
        """Let `path` be the file behind its stem, unless that would replace another file's results."""
        with locked(self.lock(".links")):
            files = self.study_files()
            current = files.get(path.stem, path).resolve()
            ran = [folder.parent.name for folder in self.root.glob("data/artifacts/*/resolved.json")]
            if current != path and any(name == path.stem or name.startswith(f"{path.stem}.") for name in ran):
                raise InputError(f"The results named {path.stem} belong to {current}. Rename {path.name} to keep both.")
            if clash := [study.name for study in studies if study.members and study.name in files]:
                raise InputError(f"{path.name}: {clash[0]} is also the name of a study file. Rename one.")
            links = self._links()
            updated = {stem: link for stem, link in links.items() if stem != path.stem}
            if path != (self.studies / path.name).resolve() or path.suffix.lower() not in _SUFFIXES:
                updated[path.stem] = os.path.relpath(path, self.root)
            self._write_links(updated)

    def disown(self, stem: str) -> None:
        """Forget where a study file elsewhere is."""
        with locked(self.lock(".links")):
            self._write_links({name: link for name, link in self._links().items() if name != stem})

    def _write_links(self, links: dict[str, str]) -> None:
        if links != self._links():
            write_json(self.studies / "elsewhere.json", {"studies": links})

    def _links(self) -> dict[str, str]:
        path = self.studies / "elsewhere.json"
        return dict(read_json(path)["studies"]) if path.is_file() else {}


def _shown(stem: str) -> str:
    """A file's stem without the characters that a Dagster partition cannot have. No fit name is changed."""
    return re.sub(r"[^\w .-]|\.(?=\.)", "?", stem)


def _unknown(name: str, known: list[str]) -> InputError:
    close = get_close_matches(name, known, 1)
    hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known)}."
    return InputError(f"There is no study named {json.dumps(name)}. {hint}")
