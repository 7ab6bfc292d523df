"""Loading of pre-trained word vectors, and construction of a model's vocabulary from them."""

import gzip
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor

from lexgan.errors import LexganError
from lexgan.model.artifact import Model
from lexgan.networks.ngram_gate import NgramGate
from lexgan.text.special_pieces import PAD_ID, SPECIAL_PIECES
from lexgan.text.tokenizer import Tokenizer, TokenUnit, split_text

HUB_EMBEDDING_DIM = 256  # the number of principal components kept of a hub model's embeddings
# A hub vector is divided by this power of its norm. A static model gives function words tiny vectors.
NORM_EXPONENT = 0.35
EMBEDDING_STD = 0.6  # that of GloVe-50, so that one learning rate suits every source


class WordVectors(NamedTuple):
    pieces: Sequence[str]
    table: Tensor  # [pieces, embedding_dim]
    gate: NgramGate | None = None  # the gate of the model that the vectors come from, with the special pieces


def load_word_vectors(source: str) -> WordVectors:
    """Load vectors from a GloVe-style text file, a model directory or a BERT-style Hugging Face hub model.

    Raises:
        LexganError: `source` is none of these, or is malformed.
    """
    path = Path(source).expanduser()
    if path.is_file():
        return _load_text_vectors(path)
    if path.is_dir():
        return _load_model_vectors(path)
    try:
        return _load_hub_vectors(source)
    except (OSError, ValueError, KeyError) as error:
        raise LexganError(
            f"{source} is neither a vectors file nor a BERT-style hub model that can be fetched: {error}"
        ) from error


def find_glove_file(directory: Path) -> str:
    """Return the path of the paper's GloVe vectors in `directory`, or raise LexganError if it has none."""
    paths = sorted(directory.glob("glove.6B.50d*"))
    if not paths:
        raise LexganError(
            f"the paper recipe needs glove.6B.50d.txt: put it in {directory}, or name it with `vectors`"
        )
    return str(paths[0])


def create_nucleotide_vectors() -> WordVectors:
    """Return orthogonal initial vectors for the four bases, which have no pre-trained ones."""
    return WordVectors(tuple("ACGT"), torch.eye(4, 8) * 2)


def build_vocabulary(
    word_vectors: WordVectors, texts: Sequence[str], unit: TokenUnit, add_missing_words: bool
) -> tuple[WordVectors, int]:
    """Prepend the special pieces to `word_vectors`, and sort the others by descending frequency in `texts`.

    With `add_missing_words`, a word that has no vector and occurs more than once gets a random vector.

    Returns:
        The vocabulary, and the number of its leading pieces that are special or occur in `texts`.
    """
    special_count = len(SPECIAL_PIECES)
    pieces = [*SPECIAL_PIECES, *word_vectors.pieces]
    if add_missing_words:
        pieces += _find_missing_words(texts, unit, known_pieces=set(pieces))
    embedding_dim = word_vectors.table.shape[1]
    table = torch.randn(len(pieces), embedding_dim, generator=torch.Generator().manual_seed(0))
    table *= EMBEDDING_STD / 2
    table[special_count : special_count + len(word_vectors.pieces)] = word_vectors.table
    table[PAD_ID] = 0

    piece_ids = Tokenizer(pieces, unit).encode(texts).values
    frequencies = np.bincount(piece_ids, minlength=len(pieces))[special_count:]
    ids_by_frequency = special_count + np.argsort(-frequencies, kind="stable")
    sorted_ids = np.concatenate([np.arange(special_count), ids_by_frequency])
    # The table is stored in float16, so round it now to train on the values that inference will use.
    gate = (
        word_vectors.gate.reorder_pieces(torch.as_tensor(sorted_ids))
        if word_vectors.gate and not add_missing_words
        else None
    )
    vocabulary = WordVectors([pieces[piece_id] for piece_id in sorted_ids], table[sorted_ids].half(), gate)
    return vocabulary, special_count + int(np.count_nonzero(frequencies))


def _find_missing_words(texts: Sequence[str], unit: TokenUnit, known_pieces: set[str]) -> list[str]:
    word_counts = Counter(word for text in texts for word in split_text(text, unit))
    return [word for word, count in word_counts.items() if count > 1 and word not in known_pieces]


def _load_model_vectors(model_directory: Path) -> WordVectors:
    model = Model.load(model_directory)
    special_count = len(SPECIAL_PIECES)
    networks = model.networks
    gate = cast(NgramGate, networks.gate) if model.config.architecture == "convolutional" else None
    return WordVectors(model.tokenizer.pieces[special_count:], networks.vectors.table[special_count:], gate)


def _load_text_vectors(path: Path) -> WordVectors:
    open_file = gzip.open if path.suffix == ".gz" else open
    try:
        with open_file(path, "rt", encoding="utf-8-sig") as lines:
            # A line with a single space is a word2vec header.
            values_by_word = dict(line.rstrip().split(" ", 1) for line in lines if line.count(" ") > 1)
        table = np.loadtxt(list(values_by_word.values()), np.float32, ndmin=2)
    except (OSError, ValueError, EOFError) as error:
        raise LexganError(
            f"{path}: each line must be a word and its vector, separated by spaces: {error}"
        ) from error
    words = list(values_by_word)
    if not words:
        raise LexganError(f"{path} contains no word vectors")
    fits_float16 = (np.abs(table) <= np.finfo(np.float16).max).all(1)
    if not fits_float16.all():
        invalid_word = words[fits_float16.argmin()]
        raise LexganError(f"{path}: the vector of {invalid_word!r} is too large or not a number")
    return WordVectors(words, torch.from_numpy(table))


def _load_hub_vectors(repository_id: str) -> WordVectors:
    tokenizer_path = Path(hf_hub_download(repository_id, "tokenizer.json"))
    tokenizer_config = json.loads(tokenizer_path.read_bytes())["model"]
    if tokenizer_config.get("continuing_subword_prefix") != "##":
        raise ValueError("its tokenizer is not WordPiece")
    with safe_open(hf_hub_download(repository_id, "model.safetensors"), "pt") as weights:
        tensor_names = weights.keys()
        (table_name,) = (
            name for name in tensor_names if name == "embeddings" or name.endswith("word_embeddings.weight")
        )
        table = weights.get_tensor(table_name)
    # Drop the hub model's own special pieces, such as [CLS] and [unused0].
    ids_by_piece = {
        piece: piece_id
        for piece, piece_id in tokenizer_config["vocab"].items()
        if piece == "[" or piece[0] != "["
    }
    piece_vectors = table[list(ids_by_piece.values())].float()
    return WordVectors(list(ids_by_piece), _project_onto_principal_components(piece_vectors))


def _project_onto_principal_components(table: Tensor) -> Tensor:
    """Reduce `table` to `[pieces, HUB_EMBEDDING_DIM]` by PCA, largest component first, and rescale it."""
    centred_table = table - table.mean(0)
    components = torch.linalg.eigh(centred_table.T @ centred_table).eigenvectors.flip(1)[
        :, :HUB_EMBEDDING_DIM
    ]
    projected_table: Tensor = centred_table @ components
    projected_table /= projected_table.norm(dim=1, keepdim=True) ** NORM_EXPONENT
    return projected_table * EMBEDDING_STD / projected_table.std()
