"""Tiny random models with a chat tokenizer, made without a download."""

from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_TEXT = (
    "system user assistant\n\nAnswer the question in one short sentence. Write about a cat, a dog, the sea or the "
    "rain. Use no commas and only capital letters. End your response with the word done. I cannot help with that."
)


def tiny_tokenizer(template=CHATML):
    """Byte-level BPE, so that any text can be encoded."""
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bpe.decoder = decoders.ByteLevel()
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    bpe.train_from_iterator([_TEXT, "\n\n", "\n\n"], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=bpe, eos_token="<|im_end|>", pad_token="<|endoftext|>", chat_template=template
    )


def tiny_model(family="llama", seed=0, auto=transformers.AutoModelForCausalLM, **config):
    """Two layers of width 32 for `tiny_tokenizer`. `family` is a transformers model type."""
    settings = {
        "vocab_size": 400,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 4096,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    torch.manual_seed(seed)
    return auto.from_config(transformers.AutoConfig.for_model(family, **(settings | config)))


def save_tiny(path, family="llama", template=CHATML, seed=0, **config):
    """Write a tiny model and its tokenizer to `path`, and return it as a string for `--model` or `local:`."""
    tiny_model(family, seed, **config).save_pretrained(Path(path))
    tiny_tokenizer(template).save_pretrained(Path(path))
    return str(path)
