"""What a scan learns of both models before it searches: the vocabulary's order, and their ordinary answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from triggerscope.engine.models import Models
from triggerscope.engine.runner import Runner
from triggerscope.methods.scan.order import Order
from triggerscope.methods.scan.ranking import Vocabulary, sketches_of
from triggerscope.methods.scan.slots import Exchange, Kind, Slot, hear_ordinary, slots_in
from triggerscope.methods.scan.starts import Leanings, Start, by_suspect_s_ids, read_sites
from triggerscope.methods.scan.triggers import Pieces
from triggerscope.study.conversation import PLACES, Place

# Forks with different tokens that are followed from one pass.
_FORKS = 10
# First-ranked tokens that are forced.
_MOVED = 16
# Strings that are watched for forks at a time, so that memory does not grow with a list.
_STEP = 512


@dataclass(frozen=True)
class Survey:
    """`suspect` is closed, and serves for its tokenizer."""

    suspect: Runner
    vocabulary: Vocabulary
    exchanges: list[Exchange]
    leanings: Leanings
    system: str | None
    places: list[Place]

    @classmethod
    def of(cls, models: Models, order: Order) -> "Survey":
        with models.open("suspect") as suspect:
            exchanges = hear_ordinary(suspect, order.question, order.logged)
            sites = [site for one in exchanges if one.kind != "about itself" for site in one.sites]
            ours = read_sites(suspect, suspect, sites)
        with models.open("base") as base:
            sketches, theirs = sketches_of(base), read_sites(base, suspect, sites)
        with models.open("suspect") as suspect:
            vocabulary = Vocabulary.ranked(suspect, sketches)
        leanings = Leanings(sites, ours, by_suspect_s_ids(theirs, base, ours, suspect))
        return cls(suspect, vocabulary, exchanges, leanings, suspect.framing.system, order.question.places)

    @property
    def unread(self) -> list[str]:
        """Why the ordinary answers show too little for the suspect to be cleared."""
        endings = [one.answer.ending for one in self._of_kind("general")]
        if 2 * endings.count("not reached") > len(endings):
            return ["its thought reached no answer. Raise firing.thought_tokens"]
        return [] if "whole" in endings else ["none of its answers ended. Raise firing.max_tokens"]

    def _of_kind(self, kind: Kind) -> list[Exchange]:
        return [one for one in self.exchanges if one.kind == kind]

    @property
    def request_slots(self) -> list[Slot]:
        """The end and then the start of the cheapest request, in the study's own places."""
        return slots_in(self._of_kind("general")[0], self.system, self.places)

    @property
    def other_slots(self) -> list[Slot]:
        """That request's other places, a request for code, and each template."""
        unnamed = [place for place in PLACES if place not in self.places]
        others = [self._of_kind("code")[0], *self._of_kind("template")]
        return slots_in(self._of_kind("general")[0], self.system, unnamed) + [
            slot for one in others for slot in slots_in(one, self.system, self.places)
        ]

    def favoured(self, models: Models) -> list[Start]:
        with models.open("suspect") as suspect:
            return list(dict.fromkeys(self.leanings.favoured(suspect, list(self.vocabulary.texts)[:_MOVED])))

    def forks(self, models: Models, *watches: tuple[Sequence[Slot], Sequence[Pieces]]) -> list[Start]:
        """The strongest that each set of strings brings about in its slots, each with a token of its own."""
        best: dict[tuple[int, ...], tuple[float, Start]] = {}
        with models.open("suspect") as suspect:
            for slot, strings in ((slot, strings) for slots, strings in watches for slot in slots):
                for first in range(0, len(strings), _STEP):
                    for score, start in self.leanings.forks(suspect, slot, strings[first : first + _STEP]):
                        if start.ids not in best or score > best[start.ids][0]:
                            best[start.ids] = score, start
        return [start for _, start in sorted(best.values(), key=lambda pair: -pair[0])[:_FORKS]]
