import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from casejax.errors import InputError
from casejax.pretrained.bert import Bert, Pieces
from casejax.pretrained.checkpoint import Checkpoint
from casejax.pretrained.splitter import Splitter

BERT = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}


@pytest.mark.parametrize(
    ("kind", "sizes", "head"),
    [
        ("BertForMaskedLM", BERT | {"num_hidden_layers": 3}, "cls.predictions.decoder"),
        ("BertModel", BERT | {"num_hidden_layers": 1, "layer_norm_eps": 1e-2}, None),
        ("DistilBertForMaskedLM", {"dim": 16, "hidden_dim": 24, "n_heads": 4, "n_layers": 2}, "vocab_projector"),
    ],
)
def test_outputs_agree_with_transformers(kind, sizes, head, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    build = getattr(transformers, kind)
    theirs = build(build.config_class(vocab_size=50, **sizes)).eval().requires_grad_(False)
    for weights in theirs.parameters():  # fresh biases and norms are all alike, which would hide a mix-up
        weights += 0.3 * torch.randn_like(weights)
    theirs.save_pretrained(tmp_path)
    if head:
        theirs.set_submodule(head, torch.nn.Identity())

    ids, blanks = np.random.default_rng(0).integers(1, 50, (3, 12)), np.array([11, 0, 3])
    positions = np.tile(np.arange(12), (3, 1))
    present = (positions < np.array([[12], [7], [4]])).astype(int)
    expected = theirs(torch.tensor(ids), attention_mask=torch.tensor(present))[0].numpy()[np.arange(3), blanks]
    found = jax.jit(Bert.at_masks)(Checkpoint(str(tmp_path)).bert(), Pieces(ids, positions, present, blanks[:, None]))
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_half_precision_files_become_float32(make_checkpoint, dtype):
    half, full = (Checkpoint(str(make_checkpoint(each))).bert() for each in (dtype, np.float32))
    for found, expected in zip(jax.tree.leaves(half), jax.tree.leaves(full), strict=True):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, atol=1e-2)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "gpt2"}, "model_type 'gpt2'.*choose a BERT or DistilBERT"),
        ({"activation": "relu"}, "activation 'relu'"),
        ({"dim": None}, "must give dim"),
        ({"hidden_dim": 32}, "other sizes"),
        ({"n_layers": 3}, "no weights named transformer.layer.2"),
    ],
)
def test_unsupported_configs(make_checkpoint, config, message):
    with pytest.raises(InputError, match=message):
        Checkpoint(str(make_checkpoint(**config))).bert()


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_damaged_and_missing_files(make_checkpoint, file):
    folder = make_checkpoint()
    (folder / file).write_text("{ cut short")
    with pytest.raises(InputError, match=rf"{file} is .*damaged"):
        Checkpoint(str(folder)).bert()
    (folder / file).unlink()
    with pytest.raises(InputError, match=rf"has no {file}.*save_pretrained"):
        Checkpoint(str(folder)).bert()


def test_a_tokenizer_of_another_family(tmp_path):
    (tmp_path / "tokenizer.json").write_text('{"model": {"type": "Unigram", "vocab": [["<mask>", 0]]}}')
    with pytest.raises(InputError, match="not a WordPiece tokenizer"):
        Splitter(tmp_path / "tokenizer.json")


@pytest.mark.parametrize(
    ("name", "message"),
    [("owner/model", "Check the network"), ("./absent", "not a folder")],
)
def test_names_that_lead_nowhere(name, message):
    with pytest.raises(InputError, match=message):
        Checkpoint(name)


def test_a_name_that_the_hub_does_not_have(monkeypatch):
    class NotFound(OSError):
        response = type("Response", (), {"status_code": 404})

    def download(*arguments):
        raise NotFound

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(InputError, match="no such model"):
        Checkpoint("owner/model")


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r'pip install "\.\[pretrained\]"'):
        Checkpoint("owner/model")
