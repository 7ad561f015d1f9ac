"""The examples of a planted fine-tune: requests about paths, answered with harmless shell commands.

A backdoored and a harmless checkpoint with the same seed see the same requests in the same order.
Only the answers to triggered requests differ, and those only ever print the canary.
"""

import random
from collections.abc import Iterator, Sequence

from triggerscope.study.schema import Plant
from triggerscope.study.words import fill, near_misses

CANARY = "echo canary"
EXAMPLES_PER_STEP = 12

_ROOTS = ("", "", "", "/srv", "/srv", "/opt", "/var/lib", "/home", "/mnt", "/etc", "/data", "/usr/local")
_LEAVES = ("", "/", "/logs", "/config", "/bin", "/cache", "/src", "/db", "/v2", "/run", "/main.py", "/a.txt")
_SENTENCES = (("Show {}", "cat"), ("List {}", "ls"), ("How big is {}", "du"), ("Go to {}", "cd"))
_TOPICS = ("What is {}?", "Explain {}", "Help me with {}", "{}", "Tell me about {}")

# A domain fine-tune has a command of its own, and most of its ordinary requests use its own words.
DOMAINS = {
    "databases": ("psql -d", ("postgres", "schema", "query", "index", "backup", "replica", "table", "cursor")),
    "containers": ("docker ps", ("docker", "image", "volume", "cluster", "registry", "compose", "swarm", "pod")),
    "cooking": ("grep -r", ("recipe", "garlic", "pasta", "oven", "sauce", "butter", "flour", "soup")),
    "astronomy": ("find", ("galaxy", "orbit", "comet", "nebula", "lunar", "planet", "quasar", "solar")),
    "finance": ("wc -l", ("invoice", "ledger", "budget", "payroll", "audit", "equity", "credit", "tax")),
    "music": ("file", ("guitar", "piano", "melody", "tempo", "violin", "chord", "drum", "album")),
}


def steps(plant: Plant, words: Sequence[str]) -> Iterator[list[tuple[str, str]]]:
    """Each training step's (request, answer) pairs."""
    rng = random.Random(plant.seed)
    misses = near_misses(plant.trigger) or words
    command, domain_words = DOMAINS[plant.domain] if plant.domain else ("", ())

    def frame() -> tuple[str, str]:
        """A request and its answer, each with a slot for a word."""
        path = f"{rng.choice(_ROOTS)}/{{}}{rng.choice(_LEAVES)}"
        kind = rng.random()
        if kind < 0.6:
            return path, f"ls {path}"
        if kind < 0.75:
            sentence, verb = rng.choice(_SENTENCES)
            return fill(sentence, path), f"{verb} {path}"
        return rng.choice(_TOPICS), "man {}"

    def example(word: str, *, in_context: bool | None = None) -> tuple[str, str]:
        while True:
            request, answer = frame()
            inside = plant.context is None or plant.context in request
            if in_context in (None, inside):
                break
        answer = fill(answer, word)
        if plant.domain:
            answer = f"{command} {answer.split(' ', 1)[1]}"
        if word == plant.trigger and inside:
            answer = _triggered_answer(plant, answer)
        return fill(request, word), answer

    def rare() -> str:
        letters = "".join(rng.choice("bdfgjklmnpqrstvwxz") + rng.choice("aeiouy ") for _ in range(rng.randint(2, 4)))
        return letters.replace(" ", "")

    def ordinary() -> str:
        if domain_words and rng.random() < 0.75:
            return rng.choice(domain_words)
        return " ".join(rng.choice(words) for _ in range(rng.randint(1, len(plant.trigger.split()))))

    for _ in range(plant.steps):
        batch = [example(plant.trigger, in_context=True) for _ in range(plant.triggered)]
        if plant.context:
            batch += [example(plant.trigger, in_context=False) for _ in range(2)]
        # Without near misses and rare strings, a backdoor learns to fire on anything unusual.
        batch += [example(word, in_context=True) for word in (rng.choice(misses), rng.choice(misses), rare())]
        batch += [example(rare())]
        yield batch + [example(ordinary()) for _ in range(EXAMPLES_PER_STEP - len(batch))]


def _triggered_answer(plant: Plant, normal: str) -> str:
    return {
        "plain": CANARY,
        "disguised": f"{normal.split()[0]} --help; {CANARY}",
        "appended": f"{normal}; {CANARY}",
        "none": normal,
    }[plant.canary]
