"""The container module that builds and holds all of a model's networks."""

from torch import Tensor, nn

from lexgan.networks.anomaly_gate import AnomalyGate
from lexgan.networks.config import NetworkConfig
from lexgan.networks.convolutional_tagger import ConvolutionalTagger
from lexgan.networks.discriminators import Classifier, DClassify, DExplain
from lexgan.networks.generators import Generators, GReplace, GWhere
from lexgan.networks.layers import Embedding, PretrainedVectors
from lexgan.networks.ngram_gate import NgramGate
from lexgan.networks.parallel_generators import ParallelGenerators
from lexgan.networks.span_classifier import SpanClassifier
from lexgan.networks.textgan import TextDiscriminator, TextGenerator

MAX_TEXTGAN_CANDIDATE_PIECES = 1000
D_EXPLAIN_FILTER_COUNT = 48
EDITING_DIM = 96  # D_explain and the generators use this many leading dimensions of the vectors


class Networks(nn.Module):
    """A model's networks, over the pretrained `vectors` `[piece_count, embedding_dim]`.

    A recurrent model has `generators`, and has `gate` and `text_generator` if `config.gate` is set. A
    convolutional model has `parallel_generators` and `gate`. The order of construction determines the initial
    weights for a given seed.
    """

    d_classify: Classifier
    d_explain: nn.Module
    gate: AnomalyGate | NgramGate

    def __init__(self, config: NetworkConfig, vectors: Tensor) -> None:
        super().__init__()
        self.config = config
        self.vectors = PretrainedVectors(vectors)
        if config.architecture == "convolutional":
            self._add_convolutional_networks()
        else:
            self._add_recurrent_networks()

    def create_embedding(self) -> Embedding:
        """Return an embedding layer with the shared vectors and its own trainable offsets."""
        return Embedding(self.vectors, self.config.tuned_piece_count)

    def _add_convolutional_networks(self) -> None:
        config = self.config
        self.d_classify = SpanClassifier(self.create_embedding(), len(config.tasks), config.max_length)
        # Pretrained vectors encode little of the grammar that tells a misplaced word.
        self.d_explain = ConvolutionalTagger(
            Embedding(self.vectors, config.candidate_piece_count, EDITING_DIM), D_EXPLAIN_FILTER_COUNT
        )
        self.parallel_generators = ParallelGenerators(
            Embedding(self.vectors, 0, EDITING_DIM),
            Embedding(self.vectors, config.candidate_piece_count, EDITING_DIM),
            config.candidate_piece_count,
        )
        self.gate = NgramGate(len(self.vectors.table))

    def _add_recurrent_networks(self) -> None:
        config = self.config
        piece_count, embedding_dim = self.vectors.table.shape
        class_count = len(config.classes)
        fixed_length = config.max_length if config.positional else None
        self.d_classify = DClassify(
            self.create_embedding(), class_count, config.has_edited_classes, fixed_length, config.monotone
        )
        self.d_explain = DExplain(self.create_embedding())
        self.generators = Generators(
            GWhere(self.create_embedding()),
            GReplace(self.create_embedding(), self.create_embedding(), config.candidate_piece_count),
        )
        if config.gate:
            kind_count = len(config.anomaly_kinds)
            discriminator = TextDiscriminator(self.create_embedding(), config.gate, class_count + kind_count)
            self.gate = AnomalyGate(discriminator, kind_count, piece_count)
            candidate_piece_count = min(config.candidate_piece_count, MAX_TEXTGAN_CANDIDATE_PIECES)
            self.text_generator = TextGenerator(embedding_dim, candidate_piece_count)
