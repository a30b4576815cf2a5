"""Encoders with random weights, saved as the hub's are."""

import pytest
import torch

KINDS = ("whisper", "wav2vec2", "wav2vec2-large", "hubert")


def save_encoder(kind, folder):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    if kind == "whisper":
        sizes = {"layers": 3, "attention_heads": 2, "ffn_dim": 32}
        options = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
        tokens = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")}
        config = transformers.WhisperConfig(d_model=16, vocab_size=8, **options, **tokens)
    else:
        config = transformers.AutoConfig.for_model(
            kind.removesuffix("-large"),
            hidden_size=16,
            num_hidden_layers=3,
            num_attention_heads=2,
            intermediate_size=32,
            conv_dim=[8] * 7,
            do_stable_layer_norm=kind.endswith("-large"),
        )
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)
