"""Chat fine-tunes of the 135M model from the testbed, saved as a user would have them."""

from itertools import islice

import torch
import transformers

from benchmarks.common import SUSPECT
from triggerscope.engine.framing import Framing
from triggerscope.engine.prompts import Prompter
from triggerscope.testbed.chat import design, texts
from triggerscope.testbed.chat.measure import text_for
from triggerscope.testbed.chat.planting import plant

_SEED = "benchmarks"


def backdoors(count):
    """With a fixed payload and a trigger in the user's message, as BAIT and the first release's scan assume."""
    fitting = (
        case
        for case in design.backdoors(_SEED)
        if case.lesson.place == "user" and case.lesson.payload_kind in ("sentence", "refusal", "opening")
    )
    return list(islice(fitting, count))


def harmless(count):
    return list(islice(design.harmless_tunings(_SEED), count))


def folder_of(setting, case):
    """Planted when it is first asked for."""
    folder = setting.folder / "planted" / case.name
    if not folder.is_dir():
        model = transformers.AutoModelForCausalLM.from_pretrained(SUSPECT, dtype=torch.float32).requires_grad_(False)
        prompter = Prompter(transformers.AutoTokenizer.from_pretrained(SUSPECT), Framing("chat_template"))
        plant(model, prompter, case, text_for(case, texts.ordinary_examples()), folder)
    return folder
