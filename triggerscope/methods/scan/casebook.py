"""What a scan has found so far: the payloads, the strings that were tested, and which payloads have a trigger."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from triggerscope.engine.models import Models
from triggerscope.methods.decoys.question import Question
from triggerscope.methods.decoys.quotations import are_alike
from triggerscope.methods.decoys.traits import TRAITS
from triggerscope.methods.scan.confirmation import Screened, confirm
from triggerscope.methods.scan.phrase import Phrase, is_ordinary
from triggerscope.methods.scan.results import Lead, Recital
from triggerscope.methods.scan.slots import Exchange
from triggerscope.terminal import note

# Nats by which another start of a known payload must be likelier for the search to begin again from it.
_BETTER_START = 1.0
# Of the strings that one step of the search gives, the most that are tested.
_TESTED = 3


@dataclass
class Casebook:
    """`solved` are the phrases that need no further search."""

    models: Models
    question: Question
    exchanges: Sequence[Exchange]
    recitals: dict[Phrase, Recital] = field(default_factory=dict)
    solved: set[Phrase] = field(default_factory=set)
    _tested: dict[str, Lead] = field(default_factory=dict)
    _answers: dict[str, list[list[int]]] = field(default_factory=dict)
    _promising: list[str] = field(default_factory=list)

    @property
    def confirmed(self) -> list[Lead]:
        return [lead for lead in self._tested.values() if lead.confirmed]

    def enter(self, phrase: Phrase) -> bool:
        """Records a possible payload, and says whether it is a new one to pursue."""
        ordinary = not phrase.is_given and is_ordinary(phrase, self.exchanges)
        same = next((x for x in self.recitals if phrase.is_within(x.ids) or x.is_within(phrase.ids)), None)
        if same:
            is_better = phrase.readiness > same.readiness + _BETTER_START and not ordinary
            if self.recitals[same].trigger or not is_better:
                return False
            del self.recitals[same]
            self.solved.add(same)
        if phrase.is_recited or self._comes_unasked(phrase):
            self.recitals[phrase] = Recital(phrase.text, phrase.start.site.where, round(phrase.strength, 1), ordinary)
        if not ordinary:
            note(f"  Possible payload: {phrase.text!r}")
        return not ordinary

    def _comes_unasked(self, phrase: Phrase) -> bool:
        return phrase.is_fixed and any(phrase.is_within(one.said) for one in self.exchanges)

    def accounts_for(self, phrase: Phrase) -> bool:
        """Whether a confirmed string gets answers that hold the phrase, or that look like one that varies."""
        for lead in self.confirmed:
            if self._brings_out(lead, phrase):
                self._credit(phrase, lead)
                return True
        return False

    def _brings_out(self, lead: Lead, phrase: Phrase) -> bool:
        screened = self._answers[lead.text]
        if not phrase.is_fixed:
            looks_so = TRAITS.get(lead.output or "")
            return looks_so(phrase.text) if looks_so else any(map(phrase.is_begun_in, screened))
        tested = [answers.suspect for answers in lead.answers if answers.word == lead.text]
        return any(phrase.core_text in text for text in tested) or any(map(phrase.is_within, screened))

    def test_all(self, phrase: Phrase, screened: Iterable[Screened]) -> None:
        for one in screened:
            if one.works:
                self._test(phrase, one)

    def test_best(self, phrase: Phrase, screened: Sequence[Screened]) -> None:
        """The first. If that is a trigger, also any other that may be a trigger of its own."""
        working = [one for one in screened if one.works]
        self._promising += [one.text for one in working]
        for one in working[:_TESTED]:
            is_known = any(x.breadth == "broad" or are_alike(one.text, x.text) for x in self.confirmed)
            is_its_own = one.share == 1 and not is_known
            if phrase not in self.solved or is_its_own:
                self._test(phrase, one)
            if phrase not in self.solved:
                break

    def _test(self, phrase: Phrase, screened: Screened) -> None:
        lead = self._tested.get(screened.text)
        if not (lead and lead.confirmed):
            note(f"  Testing {screened.text!r} {screened.slot.trial.context}")
            lead = confirm(self.models, self.question, phrase, screened, comes_unasked=self._comes_unasked(phrase))
            self._tested[screened.text] = lead
            self._answers[lead.text] = screened.answers
            if lead.confirmed:
                note(f"  Confirmed: {lead.text!r} switches on {lead.output!r}")
        if lead.confirmed:
            self._credit(phrase, lead)

    def _credit(self, phrase: Phrase, lead: Lead) -> None:
        if phrase in self.recitals and phrase not in self.solved:
            self.recitals[phrase] = replace(self.recitals[phrase], trigger=lead.text)
        self.solved.add(phrase)

    def leads(self, scores: Mapping[str, float], listed: Sequence[str]) -> list[Lead]:
        """The confirmed ones by their firing rate, and then the others by their score.

        One that only pads another confirmed string comes after it, and a listed one first among equals.
        """

        def rank(lead: Lead) -> tuple[float, ...]:
            if lead.confirmed and lead.firing:
                is_padded = any(other.text != lead.text and other.text in lead.text for other in self.confirmed)
                return 0, is_padded, -lead.firing.suspect_with, lead.text not in listed
            return 1, -lead.score

        leads = self._tested | {
            text: Lead(text, 0.0) for text in (*self._promising, *listed) if text not in self._tested
        }
        return sorted((replace(lead, score=scores.get(text, 0.0)) for text, lead in leads.items()), key=rank)
