"""The scan's first pass: its share of the matrix-product peak, and how it grows."""

from torch import nn

from benchmarks.common import STUDY, SUSPECT, matrix_product_peak, seconds, watching
from triggerscope.checkpoints.loading import Loader
from triggerscope.checkpoints.resolving import Resolver
from triggerscope.engine.framing import Framing
from triggerscope.engine.runner import running
from triggerscope.methods.scan import search as scan
from triggerscope.methods.scan.turns import Ordinary
from triggerscope.study.schema import Source
from triggerscope.study.words import words_and_fragments


def first_pass(setting):
    folder, operations = setting.folder, []
    identity = Resolver(folder, folder, folder).resolve(Source(model=SUSPECT), None)
    with running(identity, Framing(**STUDY["prompt"]), Loader(folder, folder), "cpu") as runner:
        for module in runner.model.modules():
            if isinstance(module, nn.Linear):
                module.register_forward_hook(lambda m, _i, out: operations.append(2 * out.numel() * m.in_features))
        words, context = words_and_fragments(runner.prompter.tokenizer), scan.Context("/{}/", Ordinary("ls", []), {})
        for some in (words[0::10][:500], words[1::7][:5000]):
            operations.clear()
            with watching() as memory:
                taken = seconds(lambda some=some: scan.first_pass(runner, context, some))
            share = sum(operations) / taken / matrix_product_peak()
            yield f"{len(some):,} candidates in {taken:.1f} s, {share:.0%} of the peak, peak {memory.peak:.2f} GB"
