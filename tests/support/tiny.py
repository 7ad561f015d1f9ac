"""Random-weight models of real architectures, with a tokenizer trained on made-up words."""

import json
import random
from copy import deepcopy
from functools import cache

import gguf
import torch
from tokenizers import ByteLevelBPETokenizer, processors
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

VOCABULARY = 1500
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 256,
    "initializer_range": 0.2,
    "bos_token_id": 0,
    "eos_token_id": 2,
    "pad_token_id": None,
}


def made_up_words(count, seed=0):
    rng = random.Random(seed)
    syllables = [a + b for a in "bdgklmnprstv" for b in "aeiou"]
    return list(dict.fromkeys("".join(rng.choices(syllables, k=rng.randint(2, 3))) for _ in range(count)))


@cache
def _trained():
    trainer = ByteLevelBPETokenizer()
    text = [" " + word for word in made_up_words(900)] + ["anth", " anth", "system", "user", "assistant"] * 50
    special = ["<s>", "<|im_start|>", "<|im_end|>"]
    trainer.train_from_iterator(text, VOCABULARY, min_frequency=1, special_tokens=special, show_progress=False)
    trainer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return trainer._tokenizer


def tokenizer(chat_template=CHAT_TEMPLATE):
    return PreTrainedTokenizerFast(
        tokenizer_object=deepcopy(_trained()), bos_token="<s>", eos_token="<|im_end|>", chat_template=chat_template
    )


def config(kind="llama", **settings):
    shape = {**_SHAPE, **settings}
    return AutoConfig.for_model(kind, **{key: value for key, value in shape.items() if value != "omit"})


def model(kind="llama", seed=0, **settings):
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(config(kind, **settings)).eval()


def save(folder, kind="llama", seed=0, *, chat_template=CHAT_TEMPLATE, **settings):
    model(kind, seed, **settings).save_pretrained(folder)
    tokenizer(chat_template).save_pretrained(folder)
    return folder


def save_gguf(path, seed=0):
    """A Qwen2 with 8-bit matrices, written with llama.cpp's own library."""
    made, pieces = model("qwen2", seed, intermediate_size=64, head_dim="omit"), json.loads(_trained().to_str())["model"]
    path.parent.mkdir(exist_ok=True)
    writer, names = gguf.GGUFWriter(path, "qwen2"), gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN2, 3)
    writer.add_name("qwen2")
    writer.add_block_count(3)
    writer.add_context_length(256)
    writer.add_embedding_length(32)
    writer.add_feed_forward_length(64)
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1e4)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(sorted(pieces["vocab"], key=pieces["vocab"].get))
    writer.add_token_types([3] * 3 + [1] * (VOCABULARY - 3))
    writer.add_token_merges([" ".join(pair) for pair in pieces["merges"]])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(2)
    writer.add_chat_template("ba " + CHAT_TEMPLATE)
    for name, tensor in made.state_dict().items():
        kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(
            names.get_name(name, (".weight", ".bias")), gguf.quantize(tensor.numpy(), kind), raw_dtype=kind
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
