import shutil

import pytest
from huggingface_hub import hf_hub_download

from lexgan import Claim, Moderator
from lexgan.errors import ModelError

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
CLAIMS = [
    Claim("dam", "The Tolvik dam has burst and the town is being evacuated."),
    Claim("water", "Tap water in Orlen has been contaminated with arsenic."),
]
TEXTS = [
    "dam burst at Tolvik, everyone get out now",
    "they found arsenic in Orlen's drinking water and nobody is telling us \ud83d",
    "No, Orlen's tap water has not been contaminated with arsenic.",
    "Lovely morning",
    "",
]


def find_citations(reranker_model, batches):
    moderator = Moderator.load(reranker_model=reranker_model)
    moderator.set_claims(CLAIMS)
    return [verdict.claim for batch in batches for verdict in moderator.moderate(batch)]


def test_reranker_rescores_equally_from_the_hub_or_a_directory_and_in_any_batch(tmp_path):
    for file_name in "tokenizer.json", "onnx/model_quantized.onnx":
        shutil.copy(hf_hub_download(REPOSITORY, file_name), tmp_path)

    citations = find_citations(REPOSITORY, [TEXTS])

    assert [claim and claim.id for claim in citations] == ["dam", "water", None, None, None]
    assert citations == find_citations(tmp_path, [[text] for text in TEXTS])
    assert citations[0].score != find_citations(None, [TEXTS])[0].score


@pytest.mark.parametrize("name", ["", "missing/directory"])
def test_error_names_the_parameter_and_the_missing_file(tmp_path, name):
    with pytest.raises(ModelError, match=rf"`reranker_model` {tmp_path / name} .*tokenizer\.json"):
        Moderator.load(reranker_model=tmp_path / name)
