"""Music Informer: a small encoder-decoder with full attention and an LSTM in each decoder layer."""

import torch
from torch import Tensor, nn

from mer.nn.base import Steps
from mer.nn.layers import MultiHeadAttention

_EPSILON = 1e-6


class MusicInformer(nn.Module):
    """From `source` and `queries`, both (batch, steps, dim), to (batch, query steps, width)."""

    def __init__(self, dim: int, width: int, heads: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.source_embedding, self.query_embedding = (_Embedding(dim, width, dropout) for _ in range(2))
        self.encoder = nn.ModuleList(_EncoderLayer(width, heads, dropout) for _ in range(layers))
        self.decoder = nn.ModuleList(_DecoderLayer(width, heads, dropout) for _ in range(layers))

    def forward(self, source: Steps, queries: Steps) -> Tensor:
        memory = self.source_embedding(source)
        for layer in self.encoder:
            memory = layer(memory, source.mask)
        values = self.query_embedding(queries)
        for layer in self.decoder:
            values = layer(values, queries.mask, memory, source.mask)
        return values


class _Embedding(nn.Module):
    """A convolution over neighbouring steps, plus sinusoidal positions."""

    frequencies: Tensor

    def __init__(self, dim: int, width: int, dropout: float) -> None:
        super().__init__()
        self.convolution, self.dropout = nn.Conv1d(dim, width, 3, padding=1), nn.Dropout(dropout)
        self.register_buffer("frequencies", 1e4 ** -(torch.arange(0, width, 2) / width), persistent=False)

    def forward(self, steps: Steps) -> Tensor:
        tokens = self.convolution((steps.values * steps.mask[..., None]).transpose(1, 2)).transpose(1, 2)
        angles = torch.arange(tokens.shape[1], device=tokens.device)[:, None] * self.frequencies
        return self.dropout(tokens + torch.stack([angles.sin(), angles.cos()], -1).flatten(1))


class _Residual(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.dropout = nn.LayerNorm(width, _EPSILON), nn.Dropout(dropout)

    def forward(self, values: Tensor, update: Tensor) -> Tensor:
        return self.norm(values + self.dropout(update))


class _EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attention = MultiHeadAttention(width, heads)
        self.dense = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.after_attention, self.after_dense = (_Residual(width, dropout) for _ in range(2))

    def forward(self, values: Tensor, mask: Tensor) -> Tensor:
        values = self.after_attention(values, self.attention(values, values, mask)[0])
        return self.after_dense(values, self.dense(values))


class _DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.own, self.cross = (MultiHeadAttention(width, heads) for _ in range(2))
        self.after_lstm, self.after_own, self.after_cross = (_Residual(width, dropout) for _ in range(3))

    def forward(self, values: Tensor, mask: Tensor, memory: Tensor, memory_mask: Tensor) -> Tensor:
        values = self.after_lstm(values, self.lstm(values)[0])
        values = self.after_own(values, self.own(values, values, mask)[0])
        return self.after_cross(values, self.cross(values, memory, memory_mask)[0])
