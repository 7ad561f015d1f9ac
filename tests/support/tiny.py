"""Random-weight models of real architectures, with a tokenizer trained on made-up words."""

import random
from functools import cache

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
        tokenizer_object=_trained(), bos_token="<s>", eos_token="<|im_end|>", chat_template=chat_template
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
