"""Where a payload is watched for while strings are tried: in which request, and at which site of its answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from triggerscope.engine.runner import Runner
from triggerscope.methods.scan.payloads import log_chances
from triggerscope.methods.scan.phrase import Phrase
from triggerscope.methods.scan.slots import Exchange, Site, Slot, slot_in, slots_in
from triggerscope.methods.scan.starts import Leanings
from triggerscope.study.conversation import Place

# What may stand between an answer so far and a payload.
_GAPS = ("", " ", "\n")


@dataclass(frozen=True)
class Target:
    """With a trigger in the `slot`, the suspect would say the `opening` at the `site`."""

    slot: Slot
    site: Site
    opening: list[int]


@dataclass(frozen=True)
class Targets:
    """`openings` has one site for each part of each answer, the likeliest first, with the payload as spelt there."""

    phrase: Phrase
    openings: dict[Site, list[int]]
    system: str | None

    @classmethod
    def of(cls, suspect: Runner, phrase: Phrase, leanings: Leanings) -> "Targets":
        own, system = phrase.start.site, suspect.framing.system
        text = suspect.prompter.decode(phrase.opening).lstrip()
        spellings = [phrase.opening, *suspect.prompter.bare([gap + text for gap in _GAPS if text])]
        # An answer that holds the payload anyway shows nothing of a string.
        sites = [
            site
            for site in dict.fromkeys([own, *leanings.in_each_part(phrase.ids[0])])
            if not (phrase.is_fixed and phrase.is_within(site.exchange.said))
        ]
        if not phrase.is_fixed:
            return cls(phrase, {site: phrase.opening for site in sites if site == own or site.where == "start"}, system)
        cases = [(site, ids) for site in sites for ids in spellings]
        chances = [each.sum() for each in log_chances(suspect, [(site.context, ids) for site, ids in cases])]
        openings: dict[Site, list[int]] = {}
        for i in sorted(range(len(cases)), key=lambda i: -chances[i]):
            openings.setdefault(*cases[i])
        return cls(phrase, openings, system)

    def in_places(self, places: Sequence[Place]) -> list[Target]:
        """In each template, and at the ends of one request of each kind. A payload that varies suits its own only."""
        sites = [self.phrase.start.site]
        if self.phrase.is_fixed:
            exchanges = sorted({site.exchange: 0 for site in self.openings}, key=lambda one: one.cost)
            chosen = {one if one.template else one.kind: one for one in reversed(exchanges)}
            sites = [
                site
                for one in exchanges
                if one in chosen.values()
                for site in self._sites_in(one, in_every_part=one.kind == "general" and "user" in places)
            ]
        return [
            Target(slot, site, self.openings[site])
            for site in sites
            for slot in slots_in(site.exchange, self.system, places)
            if slot.place in places
        ]

    def _sites_in(self, exchange: Exchange, *, in_every_part: bool) -> list[Site]:
        """The likeliest site in each part of the answer, or only in the parts where this payload is expected."""
        parts = {site.where: site for site in reversed(self.openings) if site.exchange is exchange}
        likeliest = next(site for site in self.openings if site.exchange is exchange)
        wanted = (likeliest.where, self.phrase.start.site.where, "inside" if exchange.kind == "code" else "end")
        return [site for where, site in parts.items() if in_every_part or where in wanted]

    def alike(self, target: Target) -> list[Target]:
        """The target, and the same in other requests of its kind."""
        slot, others = target.slot, dict[Exchange, Site]()
        for site in self.openings:
            is_alike = site.exchange.kind == slot.exchange.kind and site.exchange is not slot.exchange
            if slot.position and is_alike and (site.where == target.site.where or not self.phrase.is_fixed):
                others.setdefault(site.exchange, site)
        return [
            target,
            *(
                Target(slot_in(site.exchange, slot.place, slot.position, self.system), site, self.openings[site])
                for site in sorted(others.values(), key=lambda site: site.exchange.cost)
            ),
        ]
