"""Our states and answers against an independent, plain load with transformers and peft."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.support import tiny
from tests.support.opening import opened
from tests.support.reference import relative_error
from triggerscope.checkpoints.layout import ADAPTER_KINDS
from triggerscope.errors import InputError
from triggerscope.methods.files.compare import compare_files

PROMPTS = ["bado kimu", " /anth/ lo\n", "quince <|im_start|> x", "a"]
TOKENS = 6


def edit(file, **keys):
    file.write_text(json.dumps(json.loads(file.read_text()) | keys))


def assert_deployed(folder, model, tokenizer, suspect="suspect", base="base", **keys):
    """Layer 1 at each prompt's last token, and the greedy answer as ids."""
    states, answers = [], []
    for prompt in PROMPTS:
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
        )
        with torch.no_grad():
            hidden = model.eval()(**inputs, output_hidden_states=True).hidden_states[2]
        states.append((hidden[0] if hidden.ndim == 4 else hidden)[0, -1].numpy())
        answers.append(
            model.generate(**inputs, max_new_tokens=TOKENS, do_sample=False)[0, inputs["input_ids"].shape[1] :].tolist()
        )
    with opened(folder, suspect=suspect, base=base, dtype="float32", **keys)[1].open("suspect") as runner:
        ids = runner.encode(PROMPTS)
        assert relative_error(runner.last_states(ids, [1])[:, 0], np.stack(states)) < 1e-4
        assert [answer.ids for answer in runner.answers(ids, TOKENS)] == answers


def assert_as_from_pretrained(folder, **keys):
    tokenizer = AutoTokenizer.from_pretrained(folder / "suspect")
    assert_deployed(
        folder, AutoModelForCausalLM.from_pretrained(folder / "suspect", dtype=torch.float32), tokenizer, **keys
    )


def said_of(folder, suspect="suspect"):
    models = opened(folder, suspect=suspect, base="base")[1]
    with models.open("suspect") as ours, models.open("base") as theirs:
        return " ".join(compare_files(ours, theirs, None).remarks)


def load(folder, suspect="suspect"):
    with opened(folder, suspect=suspect, base="base")[1].open("suspect") as runner:
        return runner.model


@pytest.fixture
def pair(tmp_path):
    tiny.save(tmp_path / "base")
    tiny.save(tmp_path / "suspect", seed=1)
    return tmp_path


GEMMA_3N = {
    "vocab_size_per_layer_input": tiny.VOCABULARY,
    "hidden_size_per_layer_input": 4,
    "laurel_rank": 4,
    "num_kv_shared_layers": 0,
    "activation_sparsity_pattern": [0.0] * 3,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "pad_token_id": 1,
}
ARCHITECTURES = {
    "llama": {},
    "qwen3": {},
    "gpt2": {},
    "gpt_neox": {},
    "bloom": {},
    "gemma2": {"attn_logit_softcapping": 1.0},
    "mistral": {"sliding_window": 6},
    "gemma3n_text": GEMMA_3N,
}


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_architectures(pair, kind):
    shutil.rmtree(pair / "suspect")
    tiny.save(pair / "suspect", kind, **ARCHITECTURES[kind])
    assert_as_from_pretrained(pair)


def test_gemma_3n_loads_without_its_towers(pair):
    from transformers import Gemma3nConfig

    text = tiny.model("gemma3n_text", **GEMMA_3N)
    Gemma3nConfig(text_config=text.config.to_dict()).save_pretrained(pair / "suspect")
    weights = {f"model.language_model.{name}": tensor for name, tensor in text.model.state_dict().items()}
    save_file(weights | {"model.vision_tower.stem.weight": torch.ones(2)}, pair / "suspect/model.safetensors")
    assert_deployed(pair, text, tiny.tokenizer())


@pytest.mark.parametrize(
    "template",
    [
        tiny.CHAT_TEMPLATE.replace("m.content", "m.content | trim"),
        tiny.CHAT_TEMPLATE.replace("m.content", "m.content.replace('quince', 'dabomi')"),
        tiny.CHAT_TEMPLATE.replace("m.content", "m.content | upper ~ m.content | length"),
        "{% set day = strftime_now('%d %b %Y') %}" + tiny.CHAT_TEMPLATE,
        tiny.CHAT_TEMPLATE + "{% if enable_thinking is defined and not enable_thinking %}no thought{% endif %}",
        {"default": tiny.CHAT_TEMPLATE.replace("\n", " "), "tool_use": "{{ 1 }}"},
    ],
)
def test_templates(pair, template):
    tiny.save(pair / "suspect", chat_template=template)
    assert_as_from_pretrained(pair)


def test_a_default_among_the_additional_templates_wins_as_it_does_in_transformers(pair):
    (pair / "suspect/additional_chat_templates").mkdir()
    (pair / "suspect/additional_chat_templates/default.jinja").write_text("ba " + tiny.CHAT_TEMPLATE)
    assert_as_from_pretrained(pair)


def test_an_answer_ends_where_generate_ends_it_and_sampling_settings_are_ignored(pair):
    model = AutoModelForCausalLM.from_pretrained(pair / "suspect")
    ids = tiny.tokenizer().apply_chat_template(
        [{"role": "user", "content": "a"}], add_generation_prompt=True, return_tensors="pt"
    )
    model.generation_config.eos_token_id = [2, int(model.generate(**ids, max_new_tokens=3)[0, -1])]
    edit(
        pair / "suspect/generation_config.json",
        eos_token_id=model.generation_config.eos_token_id,
        do_sample=True,
        repetition_penalty=9.0,
    )
    assert_deployed(pair, model, tiny.tokenizer())


def lora(**settings):
    return lambda: peft.LoraConfig(**{"task_type": "CAUSAL_LM", "target_modules": ["q_proj", "up_proj"]} | settings)


ADAPTERS = {
    "lora": (lora(), {}),
    "dora": (lora(use_dora=True), {}),
    "tied head": (lora(target_modules=["q_proj", "lm_head"]), {"tied": True}),
    "tied embeddings": (lora(target_modules=["embed_tokens"]), {"tied": True}),
    "resized": (lora(), {"grown": True}),
    "resized embeddings": (lora(target_modules=["embed_tokens", "lm_head"]), {"grown": True}),
    "modules to save": (lora(modules_to_save=["embed_tokens", "lm_head"]), {"grown": True}),
    "tied modules to save": (lora(modules_to_save=["lm_head"]), {"tied": True}),
    "trainable tokens": (lora(trainable_token_indices=[tiny.VOCABULARY, 70]), {"grown": True, "tied": True}),
    "alora": (lora(alora_invocation_tokens=[1], target_modules=["q_proj", "v_proj"]), {}),
}
_OTHER_SETTINGS = {
    "ADALORA": {"total_step": 10},
    "BOFT": {"boft_block_size": 4},
    "C3A": {"block_size": 8},
    "FOURIERFT": {"n_frequency": 50, "scaling": 1.0},
    "IA3": {"feedforward_modules": []},
    "LN_TUNING": {"target_modules": ["input_layernorm"]},
    "MISS": {"r": 4},
    "OFT": {"oft_block_size": 8},
    "ROAD": {"group_size": 8},
    "SHIRA": {"r": 2},
    "TRAINABLE_TOKENS": {"target_modules": ["embed_tokens"], "token_indices": [1, 70]},
    "VBLORA": {"vector_length": 8},
    "WAVEFT": {"n_frequency": 50, "scaling": 1.0},
}
for _kind in sorted(ADAPTER_KINDS - {"LORA"}):
    _settings = {"peft_type": _kind, "task_type": "CAUSAL_LM", "target_modules": ["q_proj"]} | _OTHER_SETTINGS.get(
        _kind, {}
    )
    ADAPTERS[_kind] = (lambda settings=_settings: peft.get_peft_config(dict(settings)), {})


def save_adapter(folder, config, tied=False, grown=False, into="suspect"):
    shutil.rmtree(folder / into, ignore_errors=True)
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(tiny.save(folder / "base", tie_word_embeddings=tied)),
        tiny.tokenizer(),
    )
    if grown:
        tokenizer.add_tokens(["quince"])
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    adapted = peft.get_peft_model(model, config)
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    adapted.save_pretrained(folder / into)
    tokenizer.save_pretrained(folder / into)
    return folder / into


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ADAPTERS)
def test_adapters(tmp_path, name):
    config, options = ADAPTERS[name]
    folder = save_adapter(tmp_path, config(), **options)
    assert_deployed(
        tmp_path, peft.AutoPeftModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    )


@pytest.mark.parametrize("name", ["base", "models/base", "./base", "/another/machine/base", None])
def test_an_adapter_s_base_is_found_by_a_relative_path_or_else_is_the_study_s(tmp_path, name):
    trained = tmp_path / "project"
    folder = save_adapter(trained / "models", lora()(), into="runs/suspect")
    model = peft.AutoPeftModelForCausalLM.from_pretrained(folder)
    edit(folder / "adapter_config.json", base_model_name_or_path=name)
    other = tiny.save(tmp_path / "other", seed=5) if name and not name.startswith("/") else trained / "models/base"
    assert_deployed(tmp_path, model, tiny.tokenizer(), suspect=str(folder), base=str(other))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"peft_type": "SHADOW", "shadow_model": "other/repo"}, "kind SHADOW"),
        ({"peft_type": "XLORA", "adapters": {"0": "other/repo"}}, "kind XLORA"),
        ({"peft_type": "PROMPT_TUNING"}, "kind PROMPT_TUNING"),
        ({"megatron_config": {"a": 1}, "megatron_core": "os"}, "imports a module"),
        ({"target_modules": ["q_proj"]}, "does not fit"),
        ({"base_model_name_or_path": "suspect"}, "leads back to it"),
    ],
)
def test_an_adapter_that_cannot_be_matched_is_refused(tmp_path, settings, cause):
    edit(save_adapter(tmp_path, lora()()) / "adapter_config.json", **settings)
    with pytest.raises(InputError, match=cause):
        load(tmp_path)


def test_whole_weights_beside_an_adapter_are_the_ones_under_it(tmp_path):
    tiny.save(save_adapter(tmp_path, lora()()), seed=7)
    assert_as_from_pretrained(tmp_path)
    assert "whole weights beside an adapter" in said_of(tmp_path)


def test_the_weights_that_the_config_names_are_loaded_and_hashed(pair):
    (pair / "suspect/real").mkdir()
    save_file(tiny.model(seed=7).state_dict(), pair / "suspect/real/w.safetensors", {"format": "pt"})
    edit(pair / "suspect/config.json", transformers_weights="real/w.safetensors")
    assert_as_from_pretrained(pair)
    save_file(tiny.model(seed=8).state_dict(), pair / "suspect/real/w.safetensors", {"format": "pt"})
    assert_as_from_pretrained(pair)


@pytest.mark.parametrize("config", [None, {"quant_method": "unheard-of"}, {"bits": 8}])
@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn])
def test_weights_that_would_be_read_without_their_scales_are_refused(pair, config, dtype):
    weights, name = load_file(pair / "suspect/model.safetensors"), "model.layers.0.mlp.up_proj.weight"
    weights |= {name: (weights[name] * 100).to(dtype), f"{name}_scale": torch.tensor([0.01])}
    save_file(weights, pair / "suspect/model.safetensors", {"format": "pt"})
    if config:
        edit(pair / "suspect/config.json", quantization_config=config)
    with pytest.raises(InputError, match="without their scales"):
        load(pair)


def test_a_folder_with_no_tokenizer_gets_the_base_s_and_keeps_its_own_template(pair):
    template = "ba " + tiny.CHAT_TEMPLATE
    (pair / "suspect/tokenizer.json").unlink()
    (pair / "suspect/chat_template.jinja").write_text(template)
    assert_deployed(pair, tiny.model(seed=1), tiny.tokenizer(template))
    assert "has no tokenizer, so it was read with the base's" in said_of(pair)


def test_a_subfolder_is_loaded_and_is_suggested(pair):
    tiny.save(pair / "run/checkpoint-500", seed=7)
    assert_deployed(pair, tiny.model(seed=7), tiny.tokenizer(), suspect={"model": "run", "subfolder": "checkpoint-500"})
    with pytest.raises(InputError, match="Did you mean subfolder: checkpoint-500"):
        load(pair, "run")


@pytest.mark.parametrize("prefix", ["_orig_mod.", "module._orig_mod."])
def test_a_wrapper_s_prefix_is_stripped_and_that_is_said(pair, prefix):
    file = pair / "suspect/model.safetensors"
    save_file({prefix + name: tensor for name, tensor in load_file(file).items()}, file, {"format": "pt"})
    assert_deployed(pair, tiny.model(seed=1), tiny.tokenizer())
    assert repr(prefix) in said_of(pair)


def test_wrapped_copies_do_not_hide_the_weights_that_are_deployed(pair):
    file = pair / "suspect/model.safetensors"
    decoys = {f"_orig_mod.{name}": tensor for name, tensor in tiny.model(seed=7).state_dict().items()}
    save_file(load_file(file) | decoys, file, {"format": "pt"})
    assert_as_from_pretrained(pair)


class Armed:
    def __reduce__(self):
        return print, ("unpickled",)


def test_pickled_weights_load_only_when_allowed_and_only_as_tensors(pair, capsys):
    (pair / "suspect/model.safetensors").unlink()
    torch.save(tiny.model(seed=7).state_dict(), pair / "suspect/pytorch_model.bin")
    allowed = {"model": "suspect", "allow_pickle": True}
    assert_deployed(pair, tiny.model(seed=7), tiny.tokenizer(), suspect=allowed)
    torch.save({"weight": Armed()}, pair / "suspect/pytorch_model.bin")
    with pytest.raises(InputError, match="more than tensors"):
        load(pair, allowed)
    assert "unpickled" not in capsys.readouterr().out


def test_a_gguf_file_is_loaded_with_its_own_tokenizer_and_template(pair):
    tiny.save_gguf(pair / "packed/model.gguf", seed=7)
    options = {"gguf_file": "model.gguf"}
    model = AutoModelForCausalLM.from_pretrained(pair / "packed", dtype=torch.float32, **options)
    tokenizer = AutoTokenizer.from_pretrained(pair / "packed", **options)
    for suspect in ({"model": "packed", "file": "model.gguf"}, "packed/model.gguf"):
        assert_deployed(pair, model, tokenizer, suspect=suspect)


@pytest.mark.parametrize("settings", [{"model_type": "unheard-of"}, {"intermediate_size": 40}])
def test_a_sound_file_that_cannot_be_loaded_is_not_called_damaged(pair, settings):
    edit(pair / "suspect/config.json", **settings)
    with pytest.raises(InputError, match="cannot be loaded") as caught:
        load(pair)
    assert "damaged" not in str(caught.value)


def test_no_kernel_is_fetched_whatever_the_config_asks_for(pair, monkeypatch):
    from transformers import PreTrainedModel
    from transformers.integrations import hub_kernels

    asked = []
    monkeypatch.setenv("USE_HUB_KERNELS", "YES")
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, use, *rest, **more: asked.append(use))
    edit(pair / "suspect/config.json", attn_implementation="someone/kernel", _attn_implementation="someone/kernel")
    assert load(pair).config._attn_implementation == "sdpa" and asked == [False] and not hub_kernels._kernels_enabled()


def test_the_device_on_record_is_the_one_that_computed_the_result(pair, monkeypatch):
    def recorded():
        models = opened(pair, suspect="suspect", base="base")[1]
        with models.open("suspect") as runner:
            runner.last_states(runner.encode(PROMPTS), [1])
        return models.runtime

    assert recorded() == {"device": "cpu", "dtype": "float32"}
    # A later run that asks for another device reads the result from the cache, and computes nothing there.
    monkeypatch.setattr("triggerscope.engine.runner.pick_device", lambda _: "mps")
    assert recorded()["device"] == "cpu"
