"""The pretrained text encoder under the reader: where its files come from, and its vectors for words.

It is all-MiniLM-L6-v2 (Reimers and Gurevych; Wang et al., 2020), as 8-bit ONNX. It is never trained here.
"""

import hashlib
import os
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from edge_client.runtime.sessions import open_session
from shared.errors import InputError, MissingError
from shared.weights import Floats

WIDTH = 768  # of a word's vector: its own embedding, and its state after the fourth of six layers
FOLDER_VARIABLE = "EDGENAVI_TEXT_ENCODER"

_REPOSITORY, _REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
_FILES = {  # by their names in a bundle
    "encoder": (
        "onnx/model_quantized.onnx",
        "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    ),
    "tokenizer": ("tokenizer.json", "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"),
}
_OUTPUTS = ["/embeddings/word_embeddings/Gather_output_0", "/encoder/layer.3/output/LayerNorm/Add_1_output_0"]
_EMBEDDING_GAIN = 12.0  # brings the embeddings to the states' scale
_MOST_TOKENS = 512


def fetch_encoder(out: Path | None = None) -> None:
    """Downloads the encoder into the model hub's cache, unless it is at hand, and copies it to `out`."""
    for path, sha256 in _FILES.values():
        content = _read(path, sha256, download=True)
        if out:
            (out / path).parent.mkdir(parents=True, exist_ok=True)
            (out / path).write_bytes(content)


@cache
def encoder_files() -> dict[str, bytes]:
    """Returns the encoder's files from this machine.

    It never downloads, so no coordinator can make a robot.
    """
    return {name: _read(path, sha256, download=False) for name, (path, sha256) in _FILES.items()}


def open_encoder(bundled: Mapping[str, bytes] | None = None) -> "Encoder":
    """Returns this machine's encoder, or the one in a bundle's files. For a bundle without, it is fetched."""
    if bundled is not None and not _FILES.keys() <= bundled.keys():
        fetch_encoder()
        bundled = None
    files = bundled or encoder_files()
    return _open(files["encoder"], files["tokenizer"])


class Encoder:
    """Gives each word of a sentence a vector. Threads may share one."""

    def __init__(self, graph: bytes, tokenizer: bytes) -> None:
        from tokenizers import Tokenizer

        self._session = open_session(graph + b"".join(map(_extra_output, _OUTPUTS)))
        self._tokenizer = Tokenizer.from_buffer(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)

    def is_word(self, word: str) -> bool:
        """Whether the word is one of the 20,000 or so that the encoder knows whole."""
        return self._tokenizer.token_to_id(word) is not None

    def __call__(self, words: Sequence[str]) -> Floats:
        """Returns [words, WIDTH]: for each word, the mean over its tokens."""
        tokens = self._tokenizer.encode(list(words), is_pretokenized=True)
        ids = np.array([tokens.ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        embeddings, states = self._session.run(_OUTPUTS, feed)
        vectors = np.hstack([_EMBEDDING_GAIN * embeddings[0], states[0]])
        sums, counts = np.zeros((len(words), WIDTH), np.float32), np.zeros((len(words), 1), np.float32)
        for vector, word in zip(vectors, tokens.word_ids, strict=True):
            if word is not None:
                sums[word] += vector
                counts[word] += 1
        return np.asarray(sums / np.maximum(counts, 1))


@lru_cache(maxsize=1)
def _open(graph: bytes, tokenizer: bytes) -> Encoder:
    return Encoder(graph, tokenizer)


def _extra_output(name: str) -> bytes:
    """Returns the protobuf that, appended to an ONNX model, makes one of its inner tensors an output too.

    It is `ModelProto(graph=GraphProto(output=[ValueInfoProto(name=name)]))`, without needing the onnx
    package.
    """
    message = name.encode()
    for field in (1, 12, 7):
        message = bytes([field << 3 | 2, len(message)]) + message
    return message


def _read(path: str, sha256: str, download: bool) -> bytes:
    if folder := os.environ.get(FOLDER_VARIABLE):
        file = Path(folder, path)
        if not file.is_file():
            raise InputError(
                f"{FOLDER_VARIABLE}: {file} is missing; `edgenavi encoder --out DIR` fills the folder"
            )
    else:
        file = _from_the_hub(path, download)
    if hashlib.sha256(content := file.read_bytes()).hexdigest() != sha256:
        raise InputError(
            f"{file}: is damaged, or is not {_REPOSITORY}'s at {_REVISION[:7]}; delete it and fetch it again"
        )
    return content


def _from_the_hub(path: str, download: bool) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        return Path(
            hf_hub_download(_REPOSITORY, path, revision=_REVISION, token=False, local_files_only=not download)
        )
    except Exception as error:  # Its errors, and those of its HTTP library, share no other base.
        cause = f"cannot be downloaded ({type(error).__name__})" if download else "is not on this machine"
        raise MissingError(
            f"the planner's text encoder, {_REPOSITORY}, {cause}. Run `edgenavi encoder` with a connection. "
            "For a machine without one, run `edgenavi encoder --out DIR` elsewhere, copy DIR, and set "
            f"{FOLDER_VARIABLE}=DIR"
        ) from None
