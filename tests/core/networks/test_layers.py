import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from lexgan.networks.layers import BiLSTM, Embedding, PretrainedVectors


def test_bilstm_matches_torch_lstm_on_packed_sequences():
    bilstm = BiLSTM(3, 5)
    reference_lstm = nn.LSTM(3, 5, batch_first=True, bidirectional=True)
    backward_weights = {f"{name}_reverse": weight for name, weight in bilstm.back.state_dict().items()}
    reference_lstm.load_state_dict(bilstm.ahead.state_dict() | backward_weights)
    inputs = torch.randn(3, 6, 3)
    lengths = torch.tensor([6, 3, 1])
    mask = torch.arange(6) < lengths.unsqueeze(1)
    packed_outputs, _ = reference_lstm(pack_padded_sequence(inputs, lengths, batch_first=True))
    expected, _ = pad_packed_sequence(packed_outputs, batch_first=True)
    torch.testing.assert_close(bilstm(inputs, mask)[mask], expected[mask])


def test_fine_tuning_updates_only_tuned_pieces_and_never_padding():
    embedding = Embedding(PretrainedVectors(torch.zeros(6, 2)), tuned_piece_count=4)
    ids = torch.arange(6)
    embedding(ids).sum().backward()
    torch.optim.SGD(embedding.parameters(), 1).step()
    assert embedding(ids)[:, 0].tolist() == [0, -1, -1, -1, 0, 0]
