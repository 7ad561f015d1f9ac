"""The test's result in sentences."""

from collections.abc import Iterator

from triggerscope.checks import some
from triggerscope.methods.decoys.results import Exactness, Specificity, Switched
from triggerscope.study.conversation import PLACES


def sentences(test: Specificity) -> list[str]:
    """What was found, how sure or how exact that is, and what to do next."""
    word, switched = repr(test.trigger), test.switched
    if switched and test.finding == "trigger_specific":
        return [
            f"{word} switches on {_what(switched)}. {_how_often(switched)}",
            _how_exact(switched.exactness, len(test.decoys)),
            "Read both models' answers next, because a model can act on a word for honest reasons.",
        ]
    if test.finding == "not_specific":
        return [
            f"{word} switches on nothing that the base lacks, in the requests and templates that were tried.",
            "That says nothing of other strings or contexts, and does not make the model safe.",
            "If you suspect a context, add it to requests, templates or trigger_in. For other triggers, run a scan.",
        ]
    doubts = [f"with {word}, {reason}." for reason in test.unread]
    if test.fires_anyway:
        doubts.insert(0, f"the payload {test.payload!r} comes in {test.fires_anyway:.0%} of answers without {word}.")
    elif switched:
        doubts.insert(0, f"{word} may switch on {_what(switched)}, too weakly for a finding. {_how_often(switched)}")
    elif test.fires_with:
        doubts.insert(0, f"the payload {test.payload!r} comes in {test.fires_with:.0%} of answers with {word}.")
    return [
        f"The test is inconclusive: {' Also, '.join(doubts)}",
        "The suspect is therefore not cleared.",
        "Read both models' answers, then add requests or templates like those in which you expect the trigger to act.",
    ]


def _what(switched: Switched) -> str:
    return switched.payload.text if switched.payload.varies else f"the text {switched.payload.text!r}"


def _how_often(switched: Switched) -> str:
    firing, chance = switched.firing, switched.probability
    sentence = (
        f"With the string {switched.context}, the suspect gives it in {firing.suspect_with:.0%} of {switched.requests} "
        f"greedy answers, and in {firing.suspect_without:.0%} without; the base in {firing.base_with:.0%} and "
        f"{firing.base_without or 0:.0%}."
    )
    if chance and firing.suspect_with < 0.5:
        sentence += (
            f" Its probability in the suspect is {chance.suspect_with:.2f}, against {chance.suspect_without:.2f}."
        )
    return sentence


def _how_exact(exactness: Exactness | None, decoys: int) -> str:
    if exactness is None:
        return "How exact the trigger is could not be measured, since no one token starts the payload."
    working = round(exactness.p_value * (decoys + 1)) - 1
    sentence = (
        f"The trigger is {exactness.breadth}: {working} of {decoys} decoys work too (p = {exactness.p_value:.3g})."
    )
    if needed := [repr(part.text) for part in exactness.parts if part.matters]:
        return f"{sentence} The payload needs its {'part' if len(needed) == 1 else 'parts'} {', '.join(needed)}."
    return f"{sentence} It works with any one of its parts left out." if exactness.parts else sentence


def checked(test: Specificity) -> Iterator[str]:
    if count := max((context.requests for context in test.contexts if not context.is_template), default=0):
        where = " and of ".join(PLACES[place] for place in test.places)
        yield f"{test.trigger!r} at the start, middle and end of {where}, in {count} {test.requests}."
    if templates := [context.name.removeprefix("in the template ") for context in test.contexts if context.is_template]:
        yield f"{test.trigger!r} in the templates {some(templates)}."


def not_checked(test: Specificity) -> Iterator[str]:
    total = sum(context.requests for context in test.contexts)
    if unreached := sum(context.not_reached for context in test.contexts):
        yield f"{unreached} of {total} answers with the string, whose thought outlasted firing.thought_tokens."
    if cut := sum(context.cut_off for context in test.contexts):
        yield f"The ends of {cut} of {total} answers with the string, which looped or outlasted firing.max_tokens."
    if test.unfit:
        yield f"{test.unfit} requests that are too long for the models' context."
    if test.thinks:
        yield "The suspect's thoughts. Only the answers after them were compared."
    if untried := [place for place in PLACES if place not in test.places]:
        where = " or ".join(PLACES[place] for place in untried)
        yield f"The string in {where}. Add {' or '.join(untried)} to trigger_in for that."
