"""The `Model` class and its stored format: a directory of JSON and safetensors, versioned by content."""

import zlib
from collections.abc import Mapping
from dataclasses import KW_ONLY, InitVar, dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec
import numpy as np
import safetensors.numpy
from msgspec import Struct

from lexgan.errors import ModelError
from lexgan.model.exported_networks import VECTORS_TENSOR, ExportedNetworks, OnnxGraph
from lexgan.model.neighbor_memory import NeighborMemory
from lexgan.model.story_memory import StoryMemory
from lexgan.model.thresholds import Thresholds
from lexgan.model.window_memory import WindowMemory
from lexgan.networks.config import NetworkConfig
from lexgan.text.tokenizer import Tokenizer, TokenUnit

if TYPE_CHECKING:
    from lexgan.networks.container import Networks

# Format 2 adds the convolutional networks. Other models keep format 1, which earlier releases read.
FORMAT_BY_ARCHITECTURE = {"recurrent": 1, "convolutional": 2}
STARTER_DIRECTORY = Path(__file__).parent / "starter"
VERSION_LENGTH = 12  # hexadecimal digits

CONFIG_FILE = "config.json"
THRESHOLDS_FILE = "thresholds.json"
TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILE = "weights.safetensors"
# The files that determine a verdict, in the order in which the version hashes them.
MODEL_FILES = (CONFIG_FILE, THRESHOLDS_FILE, TOKENIZER_FILE, WEIGHTS_FILE)

# Optional documentation, which affects neither verdicts nor the version.
CARD_FILE = "card.md"
CURVES_FILE = "curves.png"
METRICS_FILE = "metrics.json"

# The name prefixes of the tensors in `WEIGHTS_FILE` that are not network weights.
MEMORY_PREFIX = "memory."
GRAPH_PREFIX = "graph."

_DECODING_ERRORS = (msgspec.DecodeError, safetensors.SafetensorError, zlib.error, RuntimeError, KeyError)


class _FormatHeader(Struct):
    """The part of `CONFIG_FILE` that every format version has."""

    format: int


class _ConfigFile(_FormatHeader):
    recipe: str
    network_config: NetworkConfig = msgspec.field(name="shape")


class _TokenizerFile(Struct):
    unit: TokenUnit
    correct_typos: bool = msgspec.field(name="forgiving")
    pieces: list[str]


@dataclass(frozen=True)
class Model:
    """A trained model. Derive a modified one with `dataclasses.replace`, which gives it a new version.

    `stored_version` is the digest of the files that `load` read. Passing it saves encoding the model again,
    and stays correct for files that were edited by hand. `replace` does not copy it.
    """

    recipe: str
    tokenizer: Tokenizer
    exported_networks: ExportedNetworks
    thresholds: Thresholds
    memory: StoryMemory | None
    _: KW_ONLY
    stored_version: InitVar[str | None] = None
    _stored_version: str | None = field(init=False, repr=False, compare=False)

    def __post_init__(self, stored_version: str | None) -> None:
        object.__setattr__(self, "_stored_version", stored_version)  # the dataclass is frozen

    @classmethod
    def load(cls, model_directory: str | Path | None = None) -> Self:
        """Load the model in `model_directory`, by default the starter model.

        Raises:
            ModelError: A file is missing, unreadable or corrupt, a weight is not finite, a threshold is
                outside [0, 1], or the format version is unsupported.
        """
        model_directory = Path(model_directory or STARTER_DIRECTORY).expanduser()
        try:
            _check_format_version(model_directory)
            return cls._decode_files(_read_model_files(model_directory))
        except OSError as error:
            raise ModelError(
                f"{model_directory} is not a model directory: {error.filename}: {error.strerror}"
            ) from error
        except _DECODING_ERRORS as error:
            raise ModelError(f"the model in {model_directory} is corrupt: {error}") from error

    def save(self, model_directory: Path) -> None:
        """Write `MODEL_FILES` to `model_directory`, creating it if necessary."""
        model_directory.mkdir(parents=True, exist_ok=True)
        for file_name, content in self._encode_files().items():
            (model_directory / file_name).write_bytes(content)

    @property
    def config(self) -> NetworkConfig:
        return self.exported_networks.config

    @cached_property
    def networks(self) -> Networks:
        """A torch copy of the networks, for training and research. Verdicts on a CPU do not need it."""
        from lexgan.model.export import load_torch_networks  # torch is an optional dependency

        return load_torch_networks(self.exported_networks)

    @cached_property
    def version(self) -> str:
        """A digest of `MODEL_FILES`."""
        return self._stored_version or _compute_version(self._encode_files())

    def _encode_files(self) -> dict[str, bytes]:
        memory_tensors = self.memory.to_tensors() if self.memory else {}
        graphs = self.exported_networks.graphs
        tensors = {
            **self.exported_networks.tensors,
            **{MEMORY_PREFIX + name: tensor for name, tensor in memory_tensors.items()},
            **{GRAPH_PREFIX + name: _encode_graph(graph) for name, graph in graphs.items()},
        }
        tokenizer = self.tokenizer
        tokenizer_file = _TokenizerFile(tokenizer.unit, tokenizer.correct_typos, list(tokenizer.pieces))
        config_file = _ConfigFile(FORMAT_BY_ARCHITECTURE[self.config.architecture], self.recipe, self.config)
        return {
            CONFIG_FILE: encode_indented_json(config_file),
            THRESHOLDS_FILE: encode_indented_json(self.thresholds),
            TOKENIZER_FILE: msgspec.json.encode(tokenizer_file),
            WEIGHTS_FILE: safetensors.numpy.save(tensors),
        }

    @classmethod
    def _decode_files(cls, files: Mapping[str, bytes]) -> Self:
        config_file = msgspec.json.decode(files[CONFIG_FILE], type=_ConfigFile)
        tokenizer_file = msgspec.json.decode(files[TOKENIZER_FILE], type=_TokenizerFile)
        tensors = safetensors.numpy.load(files[WEIGHTS_FILE])
        piece_count = len(tokenizer_file.pieces)
        vector_count = len(tensors[VECTORS_TENSOR])
        if piece_count != vector_count:
            raise RuntimeError(
                f"{TOKENIZER_FILE} has {piece_count} pieces but {WEIGHTS_FILE} has {vector_count} vectors: "
                "they belong to different models"
            )
        memory_tensors = _pop_prefixed_tensors(tensors, MEMORY_PREFIX)
        graph_tensors = _pop_prefixed_tensors(tensors, GRAPH_PREFIX)
        graphs = {name: _decode_graph(tensor) for name, tensor in graph_tensors.items()}
        for tensor_name, tensor in tensors.items():
            if not np.isfinite(tensor).all():
                raise RuntimeError(f"tensor {tensor_name!r} contains NaN or infinity")
        thresholds = msgspec.json.decode(files[THRESHOLDS_FILE], type=Thresholds)
        thresholds.validate_values()
        return cls(
            recipe=config_file.recipe,
            tokenizer=Tokenizer(tokenizer_file.pieces, tokenizer_file.unit, tokenizer_file.correct_typos),
            exported_networks=ExportedNetworks(config_file.network_config, tensors, graphs),
            thresholds=thresholds,
            memory=_decode_memory(memory_tensors) if memory_tensors else None,
            stored_version=_compute_version(files),
        )


def compute_directory_version(model_directory: Path) -> str | None:
    """Return the version of the model in `model_directory` without decoding it; None if a file is missing."""
    if not all((model_directory / file_name).is_file() for file_name in MODEL_FILES):
        return None
    return _compute_version(_read_model_files(model_directory))


def encode_indented_json(value: object) -> bytes:
    """Return `value` as indented JSON with a final newline."""
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def _check_format_version(model_directory: Path) -> None:
    header = msgspec.json.decode((model_directory / CONFIG_FILE).read_bytes(), type=_FormatHeader)
    if header.format not in FORMAT_BY_ARCHITECTURE.values():
        raise ModelError(
            f"{model_directory} has model format {header.format}, but this lexgan reads formats "
            f"up to {max(FORMAT_BY_ARCHITECTURE.values())}: upgrade lexgan"
        )


def _read_model_files(model_directory: Path) -> dict[str, bytes]:
    return {file_name: (model_directory / file_name).read_bytes() for file_name in MODEL_FILES}


def _encode_graph(graph: OnnxGraph) -> np.ndarray:
    """Return `graph` as compressed MessagePack in a uint8 tensor."""
    return np.frombuffer(zlib.compress(msgspec.msgpack.encode(graph)), np.uint8)


def _decode_graph(tensor: np.ndarray) -> OnnxGraph:
    return msgspec.msgpack.decode(zlib.decompress(tensor.data), type=OnnxGraph)


def _decode_memory(tensors: Mapping[str, np.ndarray]) -> StoryMemory:
    """Select the class by its tensors: fine-tuning keeps a format 1 memory, whichever format it writes."""
    memory_class = NeighborMemory if "votes" in tensors else WindowMemory
    return memory_class.from_tensors(tensors)


def _pop_prefixed_tensors(tensors: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    """Remove the tensors whose names start with `prefix`, and return them with the prefix stripped."""
    return {name.removeprefix(prefix): tensors.pop(name) for name in list(tensors) if name.startswith(prefix)}


def _compute_version(files: Mapping[str, bytes]) -> str:
    file_digests = b"".join(sha256(files[file_name]).digest() for file_name in MODEL_FILES)
    return sha256(file_digests).hexdigest()[:VERSION_LENGTH]
