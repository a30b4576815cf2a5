"""Pretrained audio encoders from `transformers`, as frozen features."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from mer.messages import MerError
from mer.nn.base import Feature
from mer.nn.hub import fetch
from mer.nn.precision import autocast_off
from mer.nn.spectra import in_float32, table
from mer.steps import STEP_SECONDS, count_steps

_CHUNK_STEPS = 20
_CHUNKS_AT_ONCE = {"cuda": 32}
# cuDNN's attention compiles a kernel for each length, and every clip's last chunk has its own.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_WHISPER_RATE, _WHISPER_FFT, _WHISPER_HOP = 16000, 400, 160


class Encoder(Feature):
    """(batch, samples) -> (batch, steps, layers, 2, width): each layer's mean and spread within each step.

    Audio is heard in even chunks of at most 10 s, with no padding to a fixed length.

    Args:
        name: A model on the Hugging Face hub, or its folder: Whisper, or one that takes a waveform and gives
            its hidden states, as wav2vec 2.0, HuBERT and MERT do.
        layers: Which layers' outputs are kept; 0 is the first one's input. Later layers are dropped.
        sample_rate: The rate that the model was trained at.
        bfloat16: Keep the matrices in bfloat16, and multiply in it where the hardware can.
        trust_remote_code: Allow a model to run Python code from its repository.
        config: Build from this, as an earlier encoder's `config` gives it, and not from the hub.
    """

    def __init__(
        self,
        name: str,
        layers: list[int],
        sample_rate: int = 16000,
        bfloat16: bool = False,
        pretrained: bool = True,
        trust_remote_code: bool = False,
        config: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.layers, self.sample_rate, self.bfloat16_matrices = layers, sample_rate, bfloat16
        self.hop = round(sample_rate * STEP_SECONDS)
        model = _create(name, pretrained, trust_remote_code, config)
        depth = model.config.num_hidden_layers
        if not layers or min(layers) < 0 or max(layers) > depth:
            raise MerError(f"{name} has the layers 0 to {depth}, but {layers} are asked for.")
        self.model: nn.Module
        if model.config.model_type == "whisper":
            if sample_rate != _WHISPER_RATE:
                raise MerError(f"{name} takes audio at {_WHISPER_RATE} Hz, not {sample_rate}.")
            self.model = _Whisper(model, max(layers))
        elif model.main_input_name == "input_values" and hasattr(model, "feature_extractor"):
            self.model = _Waveform(model, max(layers))
        else:
            raise MerError(f"{name} is neither Whisper nor an encoder of waveforms such as wav2vec 2.0.")
        self.dim = len(layers) * 2 * model.config.hidden_size
        self.config = json.loads(model.config.to_json_string(use_diff=False))
        self.config.pop("transformers_version", None)
        # The config shapes the values, so it is in the cache's key. How it was obtained does not.
        shaping = {key: value for key, value in self.config.items() if not key.startswith("_")}
        self.settings |= {"config": shaping, "trust_remote_code": False}
        if bfloat16:
            for module in self.modules():
                if isinstance(module, nn.Linear):
                    module.to(torch.bfloat16)
        self.eval()

    def cache_key(self, device: torch.device) -> str:
        multiplied = self.bfloat16_matrices and _multiplies_bfloat16(device.type)
        return super().cache_key(device) + (" bfloat16" if multiplied else "")

    @in_float32
    def forward(self, audio: Tensor) -> Tensor:
        # Clips never share a pass, so rounding does not depend on what else is in the batch.
        with sdpa_kernel(_ATTENTION):
            return torch.stack([self._hear(clip) for clip in audio])

    def _hear(self, clip: Tensor) -> Tensor:
        """On a GPU, a clip's chunks of one length pass together."""
        alike: dict[tuple[int, int], dict[int, Tensor]] = defaultdict(dict)
        for number, (chunk, steps) in enumerate(self._chunks(clip)):
            alike[len(chunk), steps][number] = chunk
        pooled: dict[int, Tensor] = {}
        for (_, steps), chunks in alike.items():
            batches = torch.stack(list(chunks.values())).split(_CHUNKS_AT_ONCE.get(clip.device.type, 1))
            pooled |= zip(chunks, torch.cat([self._pool(batch, steps) for batch in batches]), strict=True)
        return torch.cat([pooled[number] for number in sorted(pooled)])

    def _chunks(self, clip: Tensor) -> Iterator[tuple[Tensor, int]]:
        steps = count_steps(len(clip), self.sample_rate)
        edges = np.linspace(0, steps, -(-steps // _CHUNK_STEPS) + 1).round().astype(int).tolist()
        for first, last in pairwise(edges):
            yield clip[first * self.hop : last * self.hop if last < steps else None], last - first

    def _pool(self, audio: Tensor, steps: int) -> Tensor:
        """(chunks, samples) -> (chunks, steps, layers, 2, width)."""
        device = audio.device
        if self.bfloat16_matrices and not _multiplies_bfloat16(device.type):
            weights = {key: value.float() for key, value in self.model.named_parameters()}
            states = torch.func.functional_call(self.model, weights, audio)
        else:
            with torch.autocast(device.type, torch.bfloat16, enabled=self.bfloat16_matrices):
                states = self.model(audio)
        frames = torch.stack([states[layer].float() for layer in self.layers], 2)
        # In later layers a few frames are fifty times as long as the rest, and would swamp a mean.
        frames, count = F.layer_norm(frames, frames.shape[3:]).flatten(2), frames.shape[1]
        # A frame belongs to the step that holds its centre.
        step = torch.arange(1, 2 * count, 2, device=device) * audio.shape[1] // (2 * count * self.hop)
        step = step.clamp_max(steps - 1)
        members = step == torch.arange(steps, device=device)[:, None]
        average = (members / members.sum(1, keepdim=True)).expand(len(frames), -1, -1)
        mean = average @ frames
        spread = (average @ (frames - mean[:, step]).square()).sqrt()
        return torch.stack([part.unflatten(2, (len(self.layers), -1)) for part in (mean, spread)], 3)


class _Whisper(nn.Module):
    """Whisper's front end and encoder. The library's own refuse all lengths but 30 s."""

    def __init__(self, model: Any, depth: int) -> None:
        from transformers import WhisperFeatureExtractor

        super().__init__()
        encoder = model.get_encoder()
        self.filters = table(WhisperFeatureExtractor(model.config.num_mel_bins).mel_filters.T)
        self.conv1, self.conv2, self.positions = encoder.conv1, encoder.conv2, encoder.embed_positions
        self.layers = encoder.layers[:depth]

    def forward(self, audio: Tensor) -> list[Tensor]:
        with autocast_off(audio.device):
            window = torch.hann_window(_WHISPER_FFT, device=audio.device)
            spectrum = torch.stft(audio, _WHISPER_FFT, _WHISPER_HOP, window=window, return_complex=True)
            mel = (self.filters @ spectrum[..., :-1].abs().square()).clamp_min(1e-10).log10()
            mel = (mel.maximum(mel.amax((1, 2), keepdim=True) - 8) + 4) / 4
        frames = F.gelu(self.conv2(F.gelu(self.conv1(mel)))).transpose(1, 2)
        positions = self.positions.weight[: frames.shape[1]]
        states = [(frames + positions).contiguous()]
        for layer in self.layers:
            states.append(layer(states[-1], None))
        # The positions outweigh the sound, and their mean tells only a clip's length.
        return [state - positions for state in states]


class _Waveform(nn.Module):
    """A model of the wav2vec 2.0 family."""

    def __init__(self, model: Any, depth: int) -> None:
        super().__init__()
        self.model = model
        # Saved models hold one layer more of the large encoders than is used.
        depth += getattr(model.config, "do_stable_layer_norm", False)
        model.encoder.layers = model.encoder.layers[: max(1, depth)]
        # Training alone uses this, and checkpoints that lack it get a random one, which would change the key.
        model.masked_spec_embed = None

    def forward(self, audio: Tensor) -> list[Tensor]:
        standard = F.layer_norm(audio, audio.shape[1:], eps=1e-7)
        states: list[Tensor] = []

        def keep(layer: nn.Module, inputs: tuple[Tensor, ...], output: Any) -> None:
            if not states:
                states.append(inputs[0])
            states.append(output[0] if isinstance(output, tuple) else output)

        # A model that overrides `forward`, as MERT does, gives no `hidden_states`. Hooks work for all.
        with ExitStack() as hooks:
            for layer in self.model.encoder.layers:
                hooks.enter_context(layer.register_forward_hook(keep))
            self.model(standard)
        return states


def _create(name: str, pretrained: bool, trust_remote_code: bool, config: dict[str, Any] | None) -> Any:
    try:
        import transformers
    except ImportError as error:
        raise MerError(
            f'{name} needs the extra `encoders`: in the clone of mer, pip install ".[encoders]"'
        ) from error

    # Its report of unused decoder and head weights is nothing that a user can act on.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return fetch(name, lambda: _load(transformers, name, pretrained, trust_remote_code, config))


def _load(transformers: Any, name: str, pretrained: bool, trust_remote_code: bool, config: Any) -> Any:
    if pretrained or config is None:
        config = transformers.PreTrainedConfig.get_config_dict(name)[0]
    # An attention or expert implementation may name a repository of kernels, which is code too.
    config = {key: value for key, value in config.items() if "_implementation" not in key}
    kind = config.get("model_type")
    if kind in transformers.CONFIG_MAPPING:
        built = transformers.CONFIG_MAPPING[kind].from_dict(config)
    elif "auto_map" not in config:
        raise MerError(f"{name} is not a model that transformers knows.")
    elif trust_remote_code:
        built = transformers.AutoConfig.from_pretrained(name, trust_remote_code=True)
    else:
        raise MerError(
            f"{name} runs Python code from its repository. If you trust it, set trust_remote_code."
        )
    options = {"trust_remote_code": trust_remote_code, "dtype": torch.float32}
    if pretrained:
        return transformers.AutoModel.from_pretrained(name, config=built, **options)
    if kind == "whisper":
        from transformers.models.whisper.modeling_whisper import WhisperEncoder

        # Drawing weights for the unused decoder would double the time in which a saved model opens.
        return WhisperEncoder(built)
    return transformers.AutoModel.from_config(built, **options)


def _multiplies_bfloat16(device: str) -> bool:
    """Elsewhere it is emulated, many times slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()
