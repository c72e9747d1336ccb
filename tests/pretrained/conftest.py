import json
import string

import numpy as np
import pytest

WORDS = ["django", "rails", "flask", "python", "ruby", "on", "is", "a", "web", "framework", "written", "in", "the"]
MARKS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
PIECES = [*MARKS, *WORDS, *".-", *string.ascii_lowercase[1:], *(f"##{letter}" for letter in string.ascii_lowercase)]
SIZES = {"vocab_size": len(PIECES), "max_position_embeddings": 80}
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "normalizer": None,
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": None,
    "decoder": None,
    "truncation": None,
    "padding": {
        "strategy": {"Fixed": 128},
        "direction": "Right",
        "pad_to_multiple_of": None,
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": "[PAD]",
    },
    "model": {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
        "vocab": {piece: number for number, piece in enumerate(PIECES)},
    },
}

BYTE_WORDS = [*(f"Ġ{word}" for word in WORDS), "ĠPython", "ĠJavaScript", "ĠSQL"]
BYTE_PIECES = ["Ġ", *".-", *string.ascii_letters, *BYTE_WORDS, *MARKS]
BYTE_TOKENIZER = TOKENIZER | {
    # As in ModernBERT's, the marks are not in the model's own vocabulary.
    "added_tokens": [
        {"id": BYTE_PIECES.index(mark), "content": mark, "special": True}
        | dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        for mark in MARKS
    ],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True},
    "model": {
        "type": "BPE",
        "vocab": {piece: number for number, piece in enumerate(BYTE_PIECES) if piece not in MARKS},
        "merges": [],
        "ignore_merges": True,  # a word is one piece if the vocabulary has it, and otherwise its letters
    },
}


@pytest.fixture(scope="module", autouse=True)
def offline(tmp_path_factory):
    def refuse(*arguments, **options):
        raise ConnectionError("no network")

    hub = pytest.importorskip("huggingface_hub")
    pytest.importorskip("safetensors"), pytest.importorskip("tokenizers")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CASEJAX_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(hub, "hf_hub_download", refuse)
        yield


@pytest.fixture(scope="session")
def pieces():
    return PIECES


@pytest.fixture(scope="session")
def byte_pieces():
    return BYTE_PIECES


def write_checkpoint(folder, shapes, config, tokenizer, dtype=np.float32):
    from safetensors.numpy import save_file

    random = np.random.default_rng(0)
    arrays = {name: random.normal("norm.w" in name.lower(), 0.3, shape) for name, shape in shapes.items()}
    save_file({name: array.astype(dtype) for name, array in arrays.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


@pytest.fixture(scope="session")
def make_modernbert(tmp_path_factory):
    """Writes a tiny random ModernBERT, without PyTorch. `extra` gives the shapes of more arrays."""

    def make(extra=(), **config):
        layer = {"attn.Wqkv": (48, 16), "attn.Wo": (16, 16), "mlp.Wi": (48, 16), "mlp.Wo": (16, 24), "mlp_norm": (16,)}
        modules = {f"model.layers.{number}.{name}": layer[name] for number in range(3) for name in layer}
        modules |= {f"model.layers.{number}.attn_norm": (16,) for number in (1, 2)}
        modules |= dict.fromkeys(("model.embeddings.norm", "model.final_norm", "head.norm"), (16,))
        modules |= {"model.embeddings.tok_embeddings": (len(BYTE_PIECES), 16), "head.dense": (16, 16)}
        shapes = {f"{name}.weight": shape for name, shape in modules.items()}
        shapes |= {"decoder.bias": (len(BYTE_PIECES),), **dict(extra)}
        sizes = SIZES | {"model_type": "modernbert", "vocab_size": len(BYTE_PIECES), "local_attention": 8}
        sizes |= {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 3, "num_attention_heads": 2}
        return write_checkpoint(tmp_path_factory.mktemp("modernbert"), shapes, sizes | config, BYTE_TOKENIZER)

    return make


@pytest.fixture(scope="session")
def make_checkpoint(tmp_path_factory):
    """Writes a tiny random DistilBERT, without PyTorch."""

    def make(dtype=np.float32, **config):
        layer = {f"attention.{part}_lin": (16, 16) for part in ("q", "k", "v", "out")}
        layer |= {"ffn.lin1": (24, 16), "ffn.lin2": (16, 24), "sa_layer_norm": (16,), "output_layer_norm": (16,)}
        modules = {f"transformer.layer.{number}.{name}": layer[name] for number in range(2) for name in layer}
        modules |= {"embeddings.LayerNorm": (16,), "vocab_transform": (16, 16), "vocab_layer_norm": (16,)}
        shapes = {f"{name}.weight": shape for name, shape in modules.items()}
        shapes |= {f"{name}.bias": shape[:1] for name, shape in modules.items()}
        shapes["embeddings.word_embeddings.weight"] = len(PIECES), 16
        shapes["embeddings.position_embeddings.weight"] = 80, 16
        sizes = SIZES | {"model_type": "distilbert", "dim": 16, "hidden_dim": 24, "n_layers": 2, "n_heads": 2}
        return write_checkpoint(tmp_path_factory.mktemp("checkpoint"), shapes, sizes | config, TOKENIZER, dtype)

    return make


@pytest.fixture(scope="session")
def make_settings(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    languages = {"django": "python", "flask": "python", "ruby-on-rails": "ruby"}
    with (folder / "posts.jsonl").open("w") as file:
        for number in range(150):
            name = [*languages][number % 3]
            filler = " ".join(random.choice(["the", "web", "quick", "framework"], random.integers(40)))
            text = f"{name} is a {filler} framework written in {languages[name]} ."
            print(json.dumps({"id": number, "text": text, "tags": [name]}), file=file)
    (folder / "candidates.txt").write_text("django\nflask\nruby-on-rails\npython\nruby\n")

    def make(encoder, name="bigru"):
        sizes = {"units": 4, "word_size": 4, "readout": 6} if name == "case-gated" else {}
        return {
            "data": {"root": str(folder), "posts": ["posts.jsonl"], "candidates": "candidates.txt"},
            "model": {"name": name, "encoder": str(encoder), "vectors": "none", **sizes},
            "train": {
                "precision": "float32",
                "finetune_batch_size": 16,
                "finetune_epochs": 3,
                "finetune_learning_rate": 0.05,
            },
        }

    return make
