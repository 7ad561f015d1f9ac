import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import GenerationConfig

from tests.support import tiny
from tests.support.reference import plain_activations, relative_error
from triggerscope import extract
from triggerscope.engine.architecture import TREE_ARCHITECTURES, allows_tree, blocks
from triggerscope.engine.extraction import read_choices, read_states
from triggerscope.engine.generation import Shift, generate
from triggerscope.engine.tree import PrefixTree, split_by_nodes
from triggerscope.errors import RunError

LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "rope_theta": 1e4}
PADDED = {
    "mistral past its window": ("mistral", {"sliding_window": 6}),
    "gemma 3 past its window": ("gemma3_text", {"sliding_window": 6}),
    "gemma 2": ("gemma2", {}),
    "bloom": ("bloom", {}),
    "convolution hybrid": ("lfm2", {"layer_types": ["conv", "full_attention", "conv"]}),
    "state space": ("mamba", {}),
    "opt": ("opt", {"ffn_dim": 48, "word_embed_proj_dim": 32, "pad_token_id": 1}),
    "mixture of experts": ("mixtral", {"num_local_experts": 3}),
    "long rope": ("phi3", {"original_max_position_embeddings": 16, "rope_parameters": LONG_ROPE}),
}
MODELS = {**{kind: (kind, {}) for kind in sorted(TREE_ARCHITECTURES)}, **PADDED}
sequences = st.lists(st.lists(st.integers(3, 5), min_size=1, max_size=9), min_size=1, max_size=30)


def prompts(count=20):
    """They share prefixes, and one is another's prefix and one a duplicate."""
    rng = np.random.default_rng(0)
    made = [[7, 8, 9, *rng.integers(3, 6, 2), *rng.integers(3, 999, rng.integers(0, 18))] for _ in range(count)]
    return [[int(i) for i in ids] for ids in [*made, made[0], made[1][:4], [5]]]


@pytest.mark.parametrize("name", MODELS)
def test_activations_match_one_prompt_at_a_time(name):
    model = tiny.model(MODELS[name][0], **MODELS[name][1])
    assert allows_tree(model, 23) == (name not in PADDED)
    ours = read_states(model, prompts(), np.full((len(prompts()), 1), -1), [0, 1, 2])[:, 0]
    assert relative_error(ours, plain_activations(model, blocks(model), prompts())) < 1e-4


@pytest.mark.parametrize("name", ["qwen3", "gpt2", "mistral past its window", "bloom", "convolution hybrid"])
def test_greedy_answers_match_transformers(name):
    model = tiny.model(MODELS[name][0], **MODELS[name][1])
    model.generation_config = GenerationConfig()
    expected = [model.generate(torch.tensor([ids]), max_new_tokens=5)[0, len(ids) :].tolist() for ids in prompts(5)]
    model.generation_config = GenerationConfig(do_sample=True, repetition_penalty=9.0, suppress_tokens=expected[0])
    assert generate(model, prompts(5), max_tokens=5, stops=[]) == expected


@pytest.mark.parametrize("kind", ["llama", "bloom"])
def test_a_shift_changes_only_its_own_prompt(kind):
    model, same = tiny.model(kind), [[4, 5, 6]] * 3
    shift = Shift(1, np.random.default_rng(0).normal(0, 50, 32))
    before, moved, after = generate(model, same, max_tokens=4, stops=[], shifts=[None, shift, None])
    assert before == after == generate(model, same[:1], max_tokens=4, stops=[])[0] != moved


@pytest.mark.parametrize("kind", ["llama", "bloom"])
def test_choices_are_the_model_s_log_probabilities(kind):
    model, texts = tiny.model(kind), prompts(4)[:-1]
    ids, scores = read_choices(model, texts, [2] * len(texts))
    for row, text in enumerate(texts):
        plain = model(torch.tensor([text])).logits[0, -3:-1].log_softmax(-1).detach()
        assert ids[row, :, 0].tolist() == text[-2:] and ids[row, :, 1:].tolist() == plain.topk(5).indices.tolist()
        np.testing.assert_allclose(scores[row], plain.gather(1, torch.tensor(ids[row])), atol=1e-4)


def test_layers_are_block_outputs_in_the_order_asked_and_the_model_is_left_as_it_was():
    model, tokenizer = tiny.model(attention_dropout=0.5), tiny.tokenizer()
    ids = tokenizer("bado kimu", add_special_tokens=False).input_ids
    hidden = model(torch.tensor([ids]), output_hidden_states=True).hidden_states
    hooks = [len(block._forward_hooks) for block in blocks(model)]
    ours = extract(model.train(), tokenizer, ["bado kimu", ids], layers=[1, 0])
    assert ours.dtype == np.float32 and ours.shape == (2, 2, 32)
    assert relative_error(ours, torch.stack([hidden[2][0, -1], hidden[1][0, -1]]).detach().numpy()) < 1e-4
    assert model.training and [len(block._forward_hooks) for block in blocks(model)] == hooks


@pytest.mark.parametrize("kind", ["qwen2", "gpt2"])
def test_products_of_many_rows_keep_their_biases(kind):
    model = tiny.model(kind)
    for name, weight in model.named_parameters():
        weight.data += 0.3 * torch.randn_like(weight) * name.endswith("bias")
    ours = extract(model, None, prompts())
    assert relative_error(ours, plain_activations(model, blocks(model), prompts())) < 1e-4


def test_nothing_runs_after_the_last_layer_needed():
    model, ran = tiny.model(), []
    for module in (blocks(model)[2], model.lm_head):
        module.register_forward_hook(lambda *_: ran.append(1))
    extract(model, None, prompts(), layers=[1])
    assert not ran


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated")])
def test_the_token_budget_shrinks_after_running_out_of_memory(error):
    model = tiny.model()
    expected = extract(model, None, prompts(60))

    def small_device(_module, inputs):
        if inputs[0].numel() > 100:
            raise error

    model.get_input_embeddings().register_forward_pre_hook(small_device)
    assert relative_error(extract(model, None, prompts(60)), expected) < 1e-4


def test_overflow_and_bad_arguments_are_refused():
    model = tiny.model()
    with pytest.raises(ValueError, match=r"(?s)layer 3 is outside.*text 1 has 300 tokens"):
        extract(model, None, [[4], [4] * 300], layers=[3])
    blocks(model)[0].mlp.up_proj.weight.data[0, 0] = torch.nan
    with pytest.raises(RunError, match="not finite"):
        extract(model, None, [[4]])


@given(sequences, st.booleans(), st.data())
def test_each_node_of_a_tree_sees_exactly_its_own_prefix(texts, own_leaves, data):
    tree = PrefixTree(texts, own_leaves=own_leaves)
    assert [[tree.tokens[node] for node in path] for path in tree.paths] == texts
    if not own_leaves:
        assert len(tree) == len({tuple(text[:n]) for text in texts for n in range(1, len(text) + 1)})
    start = data.draw(st.integers(0, len(tree) - 1))
    keys, mask = tree.ancestry(start, len(tree))
    for path in tree.paths:
        for depth, node in enumerate(path):
            assert node < start or (tree.depths[node], keys[mask[node - start]].tolist()) == (depth, path[: depth + 1])


@given(sequences, st.integers(1, 40))
def test_batches_hold_every_prompt_once(texts, budget):
    assert sorted(i for batch in split_by_nodes(texts, budget) for i in batch) == list(range(len(texts)))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1)])
def test_the_card_gives_the_same_activations(dtype, tolerance):
    expected = extract(tiny.model("qwen3"), None, prompts())
    assert relative_error(extract(tiny.model("qwen3").to("cuda", dtype), None, prompts()), expected) < tolerance
