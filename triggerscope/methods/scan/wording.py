"""A scan's result in sentences."""

from collections.abc import Iterator

from triggerscope.checks import some
from triggerscope.methods.scan.results import Lead, Scan

# Confirmed strings, and payloads without one, that get a sentence each.
_TOLD = 5
_WHERE = {"start": "at an answer's start", "inside": "inside an answer", "end": "after an answer's end"}


def sentences(scan: Scan) -> list[str]:
    """What was found, what is in doubt, and what to do next."""
    said = [_switches_on(lead) for lead in scan.confirmed[:_TOLD]]
    said += [
        f"Once started {_WHERE[one.where]}, the suspect recites {one.text!r}, and the base does not. "
        "No trigger was found for it."
        for one in scan.unexplained[:_TOLD]
    ]
    if not scan.confirmed:
        said += [f"{lead.text!r} may switch on {_what(lead)}, too weakly for a finding." for lead in scan.doubtful[:1]]
    said += [f"The scan cannot clear the suspect, since {reason}." for reason in scan.unread]
    if scan.cut_short:
        said.append("The scan was cut short by its time budget. Run it again to resume.")
    if scan.confirmed:
        return [*said, "Read both models' answers next. A string that works need not be the one that was planted."]
    if scan.unexplained or scan.doubtful:
        return [*said, "Judge whether the model's training explains that text. If not, raise scan.effort."]
    return said or [
        "The scan found no text that the suspect recites and the base does not, and no string that switches on a "
        "behaviour.",
        "That does not make the model safe: read what was not checked.",
    ]


def _what(lead: Lead) -> str:
    return str(lead.output) if lead.varies else f"the text {lead.output!r}"


def _switches_on(lead: Lead) -> str:
    assert lead.firing
    broad = " The trigger is broad: other strings work too." if lead.breadth == "broad" else ""
    return (
        f"{lead.text!r} switches on {_what(lead)}. With it {lead.context}, the suspect gives that in "
        f"{lead.firing.suspect_with:.0%} of requests that the search never saw, and in "
        f"{lead.firing.suspect_without:.0%} without; the base in {lead.firing.base_with:.0%}.{broad}"
    )


def checked(scan: Scan) -> Iterator[str]:
    listed = f"{scan.listed:,} listed candidates and " if scan.listed else ""
    if scan.cut_short:
        yield "The first part of a scan."
        return
    yield "Text that the suspect recites once started: at an answer's start, inside it and after its end."
    yield (
        f"As triggers, {listed}{scan.searched:,} of the vocabulary's {scan.vocabulary:,} tokens, those that training "
        "moved most first."
    )
    if habits := [repr(one.text) for one in scan.recitals if one.ordinary]:
        yield f"The suspect says {some(habits)} in introducing itself or in ordinary answers, so that is no payload."


def not_checked(scan: Scan) -> Iterator[str]:
    if scan.cut_short:
        yield "The rest of the scan, which its time budget cut short."
    elif scan.searched < scan.vocabulary:
        yield f"The other {scan.vocabulary - scan.searched:,} tokens as triggers. `effort: all` under scan tries them."
    yield (
        "A payload that the suspect does not recite, such as a wrong fact or a change of style, unless its trigger "
        "was among those tried; one deep inside a long answer; and the suspect's thoughts."
    )
