"""A checkpoint's tokenizer.json: its own, or one made from the vocab.txt that older checkpoints have instead."""

import shutil
from pathlib import Path
from typing import Any

from casejax.errors import InputError
from casejax.pretrained.hub import fetch, find, read_json
from casejax.support.files import write_json


def write_tokenizer(encoder: str, path: Path) -> None:
    source = fetch(encoder, "tokenizer.json", "vocab.txt")
    if source.name == "tokenizer.json":
        read_json(source)  # so that an error names the user's file and not the copy
        shutil.copyfile(source, path)
    else:
        options = find(encoder, "tokenizer_config.json")
        write_json(path, _word_piece(_read_pieces(source), read_json(options) if options else {}), indent=-1)


def _read_pieces(path: Path) -> list[str]:
    try:
        # `splitlines` would also cut at pieces such as U+2028, and so shift the numbers of all that follow.
        return path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}): download or save it again") from error


def _word_piece(pieces: list[str], options: dict[str, Any]) -> dict[str, Any]:
    """BERT's tokenizer, in the format of the tokenizers library."""
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": options.get("tokenize_chinese_chars", True),
            "strip_accents": options.get("strip_accents"),
            "lowercase": options.get("do_lower_case", True),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": None,
        "decoder": None,
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {piece: number for number, piece in enumerate(pieces)},
        },
    }
