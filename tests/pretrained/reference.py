"""What transformers computes. It runs in PyTorch's environment, and prints or saves its results.

`reference.py tiny` makes the random models in `tiny/` again.
`reference.py MODEL OUT.npz` saves the results for one model, from the Hub or a folder,
which may hold an adapter.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

AWKWARD = [
    "Hello, world!",
    "",
    "  two  spaces,\ta tab\r\nand a line\n\n\n",
    "Don't they'll I'M 3.14159 1,000,000 2027-01-01",
    "naïve cafe\u0301 Ångström İstanbul ß ﬁ\u00a0x\u200by\u00ad",
    "日本語のテキスト 한국어 Привет مرحبا हिन्दी",
    "👩‍👩‍👧 🙂🙂 \U0001f1eb\U0001f1f7 \ufffd \x00\x1b[0m",
    "<|endoftext|> <|im_start|>user [CLS] [MASK] <unk>",
    "def f(x):\n    return x ** 2  # https://example.org/?a=1&b=2",
    "word " * 600 + "a" * 300,
]
TEXT = "The time traveller said that the fourth dimension is"
CHAT = [
    {"role": "user", "content": "Hi!\n"},
    {"role": "assistant", "content": "Hello."},
    {"role": "user", "content": "Name a colour."},
]
TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m['role'] + '\n' + m['content'] + '<|im_end|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)


@torch.no_grad()
def results(name):
    config = transformers.AutoConfig.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = torch.tensor([tokenizer(TEXT)["input_ids"]])
    found = {"awkward": AWKWARD, "ids": [tokenizer(text)["input_ids"] for text in AWKWARD]}
    found |= {"text": TEXT, "chat": CHAT}
    if config.architectures == ["BertForSequenceClassification"]:
        model = transformers.AutoModelForSequenceClassification
    elif config.model_type == "bert":
        model = transformers.AutoModel
    else:
        model = transformers.AutoModelForCausalLM
    model, loading = model.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
    found["missing"] = sorted(loading["missing_keys"])
    if config.model_type != "bert":
        plain = {"do_sample": False, "eos_token_id": None, "pad_token_id": 0}
        written = model.generate(ids, attention_mask=ids * 0 + 1, max_new_tokens=50, **plain)
        found["greedy"] = written[0, ids.shape[1] :].tolist()
    if tokenizer.chat_template:
        prompt = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=True)
        found["prompt"] = prompt["input_ids"]
    return {"outputs": model.eval()(ids)[0][0].numpy(), "json": json.dumps(found)}


@torch.no_grad()
def adapted_results(folder):
    from peft import AutoPeftModelForCausalLM

    model = AutoPeftModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    ids = transformers.AutoTokenizer.from_pretrained(folder)(TEXT)["input_ids"]
    return {"outputs": model(torch.tensor([ids]))[0][0].numpy(), "ids": ids}


def byte_tokenizer(template):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=290, special_tokens=special, initial_alphabet=alphabet)
    tokenizer.train_from_iterator([TEXT, "user assistant"] * 2, trainer)
    end = special[2] if template else special[0]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=end, chat_template=template
    )


def word_piece_tokenizer():
    letters = "abcdefghijklmnopqrstuvwxyz"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "time", "good", "bad", "film"]
    tokens += [*".,!", *letters, *(f"##{letter}" for letter in letters)]
    tokenizer = Tokenizer(models.WordPiece({t: i for i, t in enumerate(tokens)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.decoder = normalizers.BertNormalizer(), decoders.WordPiece()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(tokens[:5])
    tokenizer.enable_truncation(128)  # as MiniLM's file asks
    tokenizer.enable_padding(length=128)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="[UNK]")


def make_tiny_models(root):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"max_position_embeddings": 320, "vocab_size": 292, "bos_token_id": 0}
    wide = sizes | {"intermediate_size": 24}
    llama = transformers.LlamaConfig(
        **wide, num_key_value_heads=2, rope_theta=500.0, rms_norm_eps=0.01, eos_token_id=2
    )
    gpt2 = transformers.GPT2Config(**sizes, eos_token_id=0)
    bert = transformers.BertConfig(**wide | {"vocab_size": 65})
    families = {
        "gpt2": (transformers.GPT2LMHeadModel(gpt2), byte_tokenizer(None), {}),
        "llama": (
            transformers.LlamaForCausalLM(llama),
            byte_tokenizer(TEMPLATE),
            {"max_shard_size": 15_000},
        ),
        "bert": (transformers.BertModel(bert), word_piece_tokenizer(), {}),
    }
    torch.manual_seed(0)
    for name, (model, tokenizer, options) in families.items():
        for key, param in model.named_parameters():  # large enough for every weight to matter
            is_gain = param.ndim == 1 and key.endswith("weight")
            torch.nn.init.normal_(param, float(is_gain), 0.3)
        shutil.rmtree(root / name, ignore_errors=True)
        model.to(torch.bfloat16 if name == "llama" else torch.float32)
        model.save_pretrained(root / name, **options)
        tokenizer.save_pretrained(root / name)
        np.savez_compressed(root / f"{name}.npz", **results(root / name))


if __name__ == "__main__":
    if sys.argv[1] == "tiny":
        make_tiny_models(Path(__file__).parent / "tiny")
    elif Path(sys.argv[1], "adapter_config.json").exists():
        np.savez(sys.argv[2], **adapted_results(sys.argv[1]))
    else:
        np.savez(sys.argv[2], **results(sys.argv[1]))
