import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from casejax.errors import InputError
from casejax.pretrained.checkpoint import Checkpoint
from casejax.pretrained.families import load_architecture, read_network
from casejax.pretrained.hub import is_hub_name
from casejax.pretrained.transformer import Pieces, Transformer

BERT = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
MODERN = BERT | {"num_hidden_layers": 3, "local_attention": 4, "global_attn_every_n_layers": 2}
MODERN |= {"global_rope_theta": 50.0, "local_rope_theta": 7.0}
MODERN |= dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 0)
BIASES = dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias", "classifier_bias"), True)


def read(encoder):
    return read_network(Checkpoint(str(encoder)))


def assert_same(found, expected):
    jax.tree.map(np.testing.assert_array_equal, found, expected)


@pytest.mark.parametrize(
    ("kind", "sizes", "head"),
    [
        ("BertForMaskedLM", BERT | {"num_hidden_layers": 3}, "cls.predictions.decoder"),
        ("BertModel", BERT | {"num_hidden_layers": 1, "layer_norm_eps": 1e-2}, None),
        ("DistilBertForMaskedLM", {"dim": 16, "hidden_dim": 24, "n_heads": 4, "n_layers": 2}, "vocab_projector"),
        ("RobertaForMaskedLM", BERT | {"num_hidden_layers": 2}, "lm_head.decoder"),
        ("ModernBertForMaskedLM", MODERN, "decoder"),
        ("ModernBertModel", MODERN | BIASES | {"num_hidden_layers": 2, "norm_eps": 1e-2}, None),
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

    ids, blanks = np.random.default_rng(0).integers(2, 50, (3, 12)), np.array([11, 0, 3])
    positions = np.tile(np.arange(12), (3, 1))
    present = (positions < np.array([[12], [7], [4]])).astype(int)
    expected = theirs(torch.tensor(ids), attention_mask=torch.tensor(present))[0].numpy()[np.arange(3), blanks]
    found = jax.jit(Transformer.at_masks)(read(tmp_path), Pieces(ids, positions, present, blanks[:, None]))
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_half_precision_files_become_float32(make_checkpoint, dtype):
    half, full = (read(make_checkpoint(each)) for each in (dtype, np.float32))
    for found, expected in zip(jax.tree.leaves(half), jax.tree.leaves(full), strict=True):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, atol=1e-2)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "gpt2"}, "model_type 'gpt2'.*'distilbert', 'roberta', 'modernbert'"),
        ({"activation": "relu"}, "activation 'relu'"),
        ({"dim": None}, "must give dim"),
        ({"n_heads": 3}, "dim that is a multiple of its n_heads"),
        ({"hidden_dim": 32}, "other sizes"),
        ({"n_layers": 3}, "no weights named transformer.layer.2"),
    ],
)
def test_unsupported_configs(make_checkpoint, config, message):
    with pytest.raises(InputError, match=message):
        read(make_checkpoint(**config))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"hidden_activation": "silu"}, "hidden_activation 'silu'"),
        ({"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}, "rope_type 'yarn'"),
        ({"local_rope_theta": "big"}, "must give local_rope_theta"),
        ({"layer_types": ["full_attention"]}, "for each of its 3 layers"),
        ({"num_attention_heads": 16}, "an even number of units"),
        ({"intermediate_size": 12}, "other sizes"),
    ],
)
def test_unsupported_modernbert_configs(make_modernbert, config, message):
    with pytest.raises(InputError, match=message):
        read(make_modernbert(**config))


def test_modernberts_older_config_means_what_the_newer_does(make_modernbert):
    older = make_modernbert(global_attn_every_n_layers=2, global_rope_theta=50, local_rope_theta=7)
    newer = make_modernbert(
        layer_types=["full_attention", "sliding_attention", "full_attention"],
        rope_parameters={"full_attention": {"rope_theta": 50}, "sliding_attention": {"rope_theta": 7}},
    )
    assert read(older).architecture == read(newer).architecture != read(make_modernbert()).architecture


def test_a_run_of_an_unknown_family(make_checkpoint, tmp_path):
    (tmp_path / "architecture.json").write_text(
        json.dumps(vars(read(make_checkpoint()).architecture) | {"family": "x"})
    )
    with pytest.raises(ValueError, match="family 'x'"):
        load_architecture(tmp_path / "architecture.json")


@pytest.fixture
def sharded(make_checkpoint):
    from safetensors.numpy import load_file, save_file

    folder = make_checkpoint()
    arrays = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    files = {name: f"model-{number % 2}.safetensors" for number, name in enumerate(arrays)}
    for file in set(files.values()):
        save_file({name: arrays[name] for name in arrays if files[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder


def test_shards_hold_the_same_weights_and_all_are_needed(sharded, make_checkpoint):
    assert_same(read(sharded), read(make_checkpoint()))
    (sharded / "model-1.safetensors").unlink()
    with pytest.raises(InputError, match=r"has no model-1\.safetensors"):
        read(sharded)


@pytest.mark.parametrize("shards", [None, {"x": 3}, {"x": "../model.safetensors"}, {"x": "model.bin"}])
def test_a_damaged_index_of_shards(sharded, shards):
    (sharded / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    with pytest.raises(InputError, match="weight_map must name"):
        read(sharded)


@pytest.mark.parametrize("absent", ["EntryNotFoundError", "LocalEntryNotFoundError"], ids=["online", "offline"])
@pytest.mark.parametrize("revision", [None, "refs/pr/1"])
def test_every_file_comes_from_the_pinned_revision(sharded, monkeypatch, revision, absent):
    from huggingface_hub import errors

    asked = set()

    def download(name, file, revision):
        asked.add((name, revision))
        if not (sharded / file).exists():
            raise getattr(errors, absent)(file)
        return sharded / file

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, revision: "known to be absent")
    assert_same(read(f"owner/model@{revision}" if revision else "owner/model"), read(sharded))
    assert asked == {("owner/model", revision)}


@pytest.mark.parametrize("name", ["owner/model@", "model@main", "owner/model@a@b", "owner/model@../other"])
def test_malformed_revisions_are_not_asked_of_the_hub(name):
    assert not is_hub_name(name)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_damaged_and_missing_files(make_checkpoint, file):
    folder = make_checkpoint()
    (folder / file).write_text("{ cut short")
    with pytest.raises(InputError, match=rf"{file} is .*damaged"):
        read(folder)
    (folder / file).unlink()
    with pytest.raises(InputError, match=rf"has no {file}.*save_pretrained"):
        read(folder)


@pytest.mark.parametrize(
    ("name", "message"),
    [("owner/model", "Check the network"), ("./absent", "not a folder")],
)
def test_names_that_lead_nowhere(name, message):
    with pytest.raises(InputError, match=message):
        Checkpoint(name)


@pytest.mark.parametrize(("name", "missing"), [("owner/model", "model that"), ("owner/model@v9", "model or revision")])
def test_a_name_that_the_hub_does_not_have(monkeypatch, name, missing):
    class NotFound(OSError):
        response = type("Response", (), {"status_code": 404})

    def download(*arguments, **options):
        raise NotFound

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(InputError, match=f"no such {missing}"):
        Checkpoint(name)


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r'pip install "\.\[pretrained\]"'):
        Checkpoint("owner/model")
