import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import Gemma3Config, Gemma3ForConditionalGeneration

from tests.support import tiny
from tests.support.reference import plain_activations, relative_error
from triggerscope import extract
from triggerscope.checkpoints.loading import Loader
from triggerscope.checkpoints.resolving import Resolver
from triggerscope.engine import runner as runner_module
from triggerscope.engine.device import pick_device
from triggerscope.engine.framing import Framing
from triggerscope.engine.runner import running
from triggerscope.errors import InputError, RunError
from triggerscope.study.schema import Plant, Source

IDS = [[5, 6, 7, 8], [5, 6, 9]]


@pytest.fixture
def load(tmp_path):
    def load(name, trust=False, **options):
        source = Source(model=name, trust_remote_code=trust)
        identity = Resolver(tmp_path, tmp_path, tmp_path / "cache").resolve(source, None)
        return Loader(tmp_path, tmp_path / "cache").model(identity, "cpu", torch.float32, **options)

    return load


def assert_same_states(loaded, model, blocks):
    assert relative_error(extract(loaded, None, IDS), plain_activations(model, blocks, IDS)) < 1e-4


@pytest.mark.parametrize("resident_bytes", [torch.inf, 0])
@pytest.mark.parametrize("kind", ["qwen3", "gpt2"])
def test_a_sharded_bf16_checkpoint_loads_whole_or_a_block_at_a_time(tmp_path, load, kind, resident_bytes):
    model = tiny.model(kind, tie_word_embeddings=True).bfloat16()
    model.save_pretrained(tmp_path / "m", max_shard_size="20KB")
    reference = type(model).from_pretrained(tmp_path / "m", dtype=torch.float32)
    blocks = reference.base_model.h if kind == "gpt2" else reference.base_model.layers
    assert_same_states(load("m", resident_bytes=resident_bytes), reference, blocks)


def test_an_adapter_is_applied_to_the_model_that_it_names(tmp_path, load):
    base = type(tiny.model()).from_pretrained(tiny.save(tmp_path / "base"))
    adapted = get_peft_model(base, LoraConfig(target_modules=["q_proj", "up_proj"], init_lora_weights=False)).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    assert_same_states(load("adapter"), adapted, base.model.layers)
    assert_same_states(adapted, adapted, base.model.layers)
    assert relative_error(extract(load("adapter"), None, IDS), extract(load("base"), None, IDS)) > 0.01


def test_a_text_model_inside_a_multimodal_one_is_found(tmp_path, load):
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
    config = Gemma3Config(
        text_config=tiny.config("gemma3_text"), vision_config={**vision, "image_size": 32}, mm_tokens_per_image=4
    )
    model = Gemma3ForConditionalGeneration(config).eval()
    model.save_pretrained(tmp_path / "m")
    assert_same_states(load("m"), model, model.model.language_model.layers)


def test_a_checkpoint_s_own_code_runs_only_when_asked_for(tmp_path, load, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder, sign = tiny.save(tmp_path / "m"), tmp_path / "ran"
    (folder / "own.py").write_text(
        f"from transformers import LlamaConfig, LlamaForCausalLM\nopen({str(sign)!r}, 'w').close()\n"
        "class Config(LlamaConfig):\n    model_type = 'own'\n"
        "class Model(LlamaForCausalLM):\n    config_class = Config\n"
    )
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | own))
    with pytest.raises(InputError, match="trust_remote_code: true"):
        load("m")
    assert not sign.exists()
    assert extract(load("m", trust=True), None, IDS).shape == (2, 3, 32) and sign.exists()


def test_pickled_truncated_and_incomplete_weights_are_refused(tmp_path, load):
    weights = tiny.save(tmp_path / "m") / "model.safetensors"
    tiny.config(num_hidden_layers=4).save_pretrained(tmp_path / "m")
    with pytest.raises(InputError, match="lacks 9 of its weights"):
        load("m")
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(RunError, match="fetch or save it again"):
        load("m")
    weights.rename(weights.with_name("pytorch_model.bin"))
    with pytest.raises(InputError, match="allow_pickle: true"):
        load("m")


@pytest.fixture
def opened(tmp_path):
    tiny.save(tmp_path / "m")
    identity = Resolver(tmp_path, tmp_path, tmp_path).resolve(Source(model="m"), None)
    return lambda plant=None: running(
        replace(identity, plant=plant), Framing("chatml"), Loader(tmp_path, tmp_path), "cpu"
    )


def test_a_long_extraction_resumes_from_its_finished_chunks(opened, monkeypatch):
    prompts, real, calls = tiny.made_up_words(60), runner_module.read_states, []

    def interrupted_once(*arguments):
        calls.append(len(arguments[1]))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(runner_module, "_CHUNK_TOKENS", 100)
    monkeypatch.setattr(runner_module, "read_states", interrupted_once)
    with opened() as runner, pytest.raises(KeyboardInterrupt):
        runner.last_states(runner.encode(prompts), [1])
    with opened() as runner:
        states = runner.last_states(runner.encode(prompts), [1])
        assert relative_error(states, extract(runner.model, None, runner.encode(prompts), [1])) < 1e-4
    assert sum(calls) == len(prompts) + calls[2]


@pytest.mark.parametrize("method", ["lora", "full"])
def test_planted_weights_are_replanted_the_same_when_missing_or_damaged(opened, method):
    def states(plant):
        with opened(plant) as runner:
            return extract(runner.model, None, IDS), runner.planted_file

    recipe = Plant(trigger="dabomi", steps=3, method=method)
    first, file = states(recipe)
    assert not np.array_equal(first, states(None)[0])
    file.write_bytes(file.read_bytes()[:100])
    assert np.array_equal(first, states(recipe)[0])


def test_an_absent_device_is_refused():
    with pytest.raises(InputError, match="This machine has: auto"):
        pick_device("cuda:99")
