"""A saved or the packaged model, ready to predict."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from mer import audio
from mer.audio import AudioError, AudioFile
from mer.files import checksum
from mer.inference.card import Card, find_model
from mer.inference.handover import Decoded, crashed, decode_ahead
from mer.inference.kept import Run, keeps_graphs, note_lost_graphs, open_kept
from mer.inference.outputs import as_prediction
from mer.inference.packaged import SAMPLE_RATE, STEPS, PackagedEngine
from mer.inference.prediction import Prediction
from mer.inference.sources import File, Listen, Source, listen_to_array, of_paths, refuse_one_path
from mer.inference.spans import Divided, first_blocks, outlasting
from mer.inference.streaming import stream_curve
from mer.messages import MerError, log, needing_train
from mer.steps import STEP_SECONDS
from mer.workers import in_order, worth_processes

if TYPE_CHECKING:
    from mer.inference.engine import TorchEngine
    from mer.inference.explaining.explanation import Explanation

Work = Callable[["Model", File, int | None], Any]
"""What is done with a file, on that many cores."""


class Model:
    """See `mer.load`.

    Attributes:
        moods: The mood words that it gives, if any.
        intervals: What is added to each target's rating to give its 90% bounds, if that is known.
    """

    def __init__(self, run: str | Path | None = None, device: str = "auto", trust_code: bool = False) -> None:
        self._folder, self._device, self._trust_code = find_model(run), device, trust_code
        self.card = predicting_card(self._folder)
        self.spec, self.intervals = self.card.spec, self.card.intervals
        self._in_graphs = (self._folder / STEPS).is_file()
        if not self._in_graphs:
            # The words come from the packaged model's graphs, and not from a copy of its weights alone.
            self.card = replace(self.card, moods=())
        self.moods = self.card.moods
        self._kept = keeps_graphs(self._folder) and device in ("auto", "cpu")
        if self._in_graphs and device not in ("auto", "cpu"):
            log.warning(f"The packaged model always runs on the CPU, so the device {device} is not used.")
        if not self._kept:
            note_lost_graphs(self._folder)
            # A model or a device that cannot be used is refused here.
            self.load_network()

    @cached_property
    def identity(self) -> str:
        """A hash of the model's description and weights, which is the same wherever they are copied."""
        digest = hashlib.sha256()
        for path in sorted(self._folder.glob("[!.]*")):
            if path.suffix in (".json", ".safetensors"):
                digest.update(checksum(path))
        return digest.hexdigest()[:16]

    @property
    def descriptors(self) -> tuple[str, ...]:
        """The names of the values that `embed` gives with `descriptors=True`."""
        return tuple(self._embedder(descriptors=True)._packaged.descriptors)

    @overload
    def predict(self, source: np.ndarray, sample_rate: int) -> Prediction: ...

    @overload
    def predict(self, source: File) -> Prediction: ...  # type: ignore[overload-overlap]

    @overload
    def predict(self, source: Iterable[File]) -> list[Prediction]: ...

    def predict(self, source: Source, sample_rate: int | None = None) -> Prediction | list[Prediction]:
        """The emotion of a file, of several files and folders, or of samples at `sample_rate`.

        An array is (samples,), (channels, samples) or (samples, channels): floats from -1 to 1, or PCM.

        Raises:
            MerError: For the first file or folder that cannot be read. `predict_each` goes on instead.
        """
        if listen := listen_to_array(source, sample_rate, self.spec.sample_rate):
            return self._predict(None, listen)
        return of_paths(source, self.predict_each)

    def predict_each(
        self, files: Sequence[File], jobs: int | None = None
    ) -> Iterator[Prediction | AudioError]:
        """Each file's prediction or, in its place, why it has none. `jobs` cores work; by default all."""
        refuse_one_path(files, "predict_each")
        if self._in_graphs or self._kept or not worth_processes(files, jobs):
            yield from self._spread(Model._predict_alone, files, jobs)
        else:
            # torch has the cores or the GPU to itself; the other processes only decode.
            results = decode_ahead(files, self.spec.sample_rate, not self.spec.over_time, jobs)
            for file, decoded in zip(files, results, strict=True):
                yield decoded if isinstance(decoded, AudioError) else self._predict_file(file, decoded)

    def stream(self, blocks: Iterable[np.ndarray], sample_rate: int) -> Iterator[Prediction]:
        """A prediction for each half second of live audio, as soon as it is there, in constant memory.

        Each hears nothing after its own `seconds`. Blocks are (samples,) or (samples, channels), of any size.
        """
        if not self._in_graphs:
            raise MerError("Only the packaged model rates live audio; others need the whole recording.")
        if not isinstance(blocks, Iterable) or getattr(blocks, "ndim", 0) == 1 or sample_rate is None:
            raise MerError("stream takes a sequence of blocks, such as [samples], and their sample_rate.")
        steps = self._packaged.causal_steps(
            audio.stream_blocks(blocks, int(sample_rate), self.spec.sample_rate)
        )
        whole = (
            as_prediction(self.card, None, n * STEP_SECONDS, step[None], _gone)
            for n, step in enumerate(steps, 1)
        )
        return (replace(step, curve=None, mood_curve=None, intervals={}) for step in whole)

    def explain(self, source: np.ndarray | File, sample_rate: int | None = None) -> "Explanation":
        """What pushed the ratings of one file, or of samples at `sample_rate`, up or down.

        Raises:
            MerError: If the recording cannot be read, or gets no rating.
        """
        from mer.inference.explaining import method

        hear = (
            method.in_graphs(self._packaged, self._folder)
            if self._in_graphs
            else method.in_torch(self._torch)
        )
        predict = self._predict if self._kept else None
        if listen := listen_to_array(source, sample_rate, self.spec.sample_rate):
            return method.explain(self.card, hear, predict, listen)
        return method.explain_file(self.card, hear, predict, source)

    def embed(
        self,
        source: Source,
        sample_rate: int | None = None,
        *,
        curve: bool = False,
        descriptors: bool = False,
    ) -> np.ndarray | list[np.ndarray]:
        """A (dim,) vector of a file or of samples, or a list of them for several files. Silence gives NaN.

        Args:
            curve: Give (steps, dim), a vector for each half second.
            descriptors: Give the values that `descriptors` names, which are the same for every model.
        """
        model = self._embedder(descriptors)
        if listen := listen_to_array(source, sample_rate, model.spec.sample_rate):
            return model._embed(listen(), curve, descriptors)
        return of_paths(source, partial(self.embed_each, curve=curve, descriptors=descriptors))

    def embed_each(
        self,
        files: Sequence[File],
        jobs: int | None = None,
        *,
        curve: bool = False,
        descriptors: bool = False,
        on_note: Callable[[str], None] | None = None,
    ) -> Iterator[np.ndarray | AudioError]:
        """As `predict_each`, for `embed`. `on_note` is told of each file of which a part is missing."""
        refuse_one_path(files, "embed_each")
        model = self._embedder(descriptors)
        work = partial(Model._embed_file, curve=curve, descriptors=descriptors)
        # torch has the cores to itself.
        results = model._spread(work, files, jobs if model._in_graphs else 1)
        for file, result in zip(files, results, strict=True):
            vectors, note = (result, None) if isinstance(result, AudioError) else result
            if note:
                (on_note or log.warning)(f"{file}: {note}.")
            yield vectors

    def load_network(self) -> None:
        """Open a model of your own in torch now, even if it keeps graphs. `embed` and `explain` need that."""
        if not self._in_graphs:
            self._torch  # noqa: B018

    @cached_property
    def _torch(self) -> "TorchEngine":
        with needing_train("A model of your own"):
            from mer.inference.engine import TorchEngine

        return TorchEngine(self._folder, self.card, self._trust_code).place(self._device)

    @cached_property
    def _run(self) -> Run:
        def in_torch(blocks: Iterable[np.ndarray], threaded: bool) -> np.ndarray:
            return self._torch.run(audio.as_one(blocks))

        return open_kept(self._folder, self.spec.sample_rate, in_torch) if self._kept else in_torch

    @cached_property
    def _packaged(self) -> PackagedEngine:
        return PackagedEngine(self._folder)

    def _embedder(self, descriptors: bool) -> "Model":
        """Descriptors are always the packaged model's."""
        return _loaded() if descriptors and not self._in_graphs else self

    def _spread(self, work: Work, files: Sequence[File], jobs: int | None) -> Iterator[Any]:
        """Give each file a core, and all of them to one that comes alone or outlasts the others."""
        if not worth_processes(files, jobs):
            yield from (work(self, file, jobs) for file in files)
        elif self._in_graphs and (at := outlasting(files, jobs)) is not None:
            for part in (files[:at], files[at : at + 1], files[at + 1 :]):
                yield from self._spread(work, part, jobs)
        else:
            in_worker = partial(_in_worker, self._folder.absolute(), self._trust_code, work)
            yield from in_order(in_worker, files, crashed, jobs)

    def _divided(self, file: File, jobs: int | None) -> Divided | None:
        firsts = first_blocks(Path(file), jobs) if self._in_graphs and jobs != 1 else []
        return Divided(self._folder.absolute(), Path(file), firsts, jobs) if firsts else None

    def _predict_alone(self, file: File, jobs: int | None) -> Prediction | AudioError:
        """With the `jobs` cores to itself."""
        if not (spans := self._divided(file, jobs)):
            return self._predict_file(file, threaded=jobs != 1)
        try:
            rows = self._packaged.rate(spans)
        except (AudioError, MemoryError) as error:
            return _named(file, error)
        listen = partial(audio.stream, Path(file), SAMPLE_RATE)
        prediction = self._as_prediction(str(file), listen, rows, spans.samples, spans.sounds)
        return replace(prediction, shortfall=spans.note)

    def _predict_file(
        self, file: File, decoded: Decoded | None = None, threaded: bool = False
    ) -> Prediction | AudioError:
        source = AudioFile(Path(file), threaded)
        try:
            listen = partial(audio.stream_file, source, self.spec.sample_rate)
            prediction = self._predict(str(file), listen, decoded, threaded)
            return replace(prediction, shortfall=decoded.note if decoded else source.note)
        except (AudioError, MemoryError) as error:
            return _named(file, error)

    def _predict(
        self, name: str | None, listen: Listen, decoded: Decoded | None = None, threaded: bool = False
    ) -> Prediction:
        rate, samples, sounds = self.spec.sample_rate, 0, False

        def blocks() -> Iterator[np.ndarray]:
            nonlocal samples, sounds
            for block in listen() if decoded is None else [decoded.sound]:
                samples += len(block)
                sounds = sounds or not audio.silent_steps(block, rate).all()
                yield block

        if self._in_graphs:
            rows = self._packaged.curve(blocks(), threaded)
        elif self.spec.over_time:
            rows = stream_curve(self._finite, blocks(), rate, self.card.reach)
        elif decoded:
            rows, samples = self._finite([decoded.sound])[None], decoded.samples
        else:
            self._run  # noqa: B018  Kept graphs load while the audio is decoded.
            clip = audio.sounding(audio.within_limit(blocks(), rate), rate)
            if first := list(islice(clip, 1)):
                rows = self._finite(chain(first, clip), threaded)[None]
            else:
                rows = np.full((1, self.spec.outputs), np.nan)
        return self._as_prediction(name, listen, rows, samples, sounds)

    def _as_prediction(
        self, name: str | None, listen: Listen, rows: np.ndarray, samples: int, sounds: bool
    ) -> Prediction:
        no_music, seconds = (
            self._in_graphs and sounds and bool(np.isnan(rows).all()),
            samples / self.spec.sample_rate,
        )
        return replace(as_prediction(self.card, name, seconds, rows, listen), no_music=no_music)

    def _finite(self, blocks: Iterable[np.ndarray], threaded: bool = False) -> np.ndarray:
        values = self._run(blocks, threaded)
        if not np.isfinite(values).all():
            raise AudioError("the model gives no finite result for it")
        return values

    def _embed_file(
        self, file: File, jobs: int | None, curve: bool, descriptors: bool
    ) -> tuple[np.ndarray, str | None] | AudioError:
        """Its vectors and its note."""
        try:
            if spans := self._divided(file, jobs):
                return _pooled(*self._packaged.embedding(spans, descriptors), curve), spans.note
            source = AudioFile(Path(file), jobs != 1)
            blocks = audio.stream_file(source, self.spec.sample_rate)
            return self._embed(blocks, curve, descriptors, source.threaded), source.note
        except (AudioError, MemoryError) as error:
            return _named(file, error)

    def _embed(
        self, blocks: Iterator[np.ndarray], curve: bool, descriptors: bool, threaded: bool = False
    ) -> np.ndarray:
        if self._in_graphs:
            features = self._packaged.features(blocks, threaded)
            return _pooled(*self._packaged.embedding(features, descriptors), curve)
        from mer.inference.embedding import embed

        return _pooled(
            embed(self._torch, audio.join(blocks, self.spec.sample_rate), curve), np.zeros(0), curve
        )


def _pooled(vectors: np.ndarray, music: np.ndarray, curve: bool) -> np.ndarray:
    """All steps of a curve, or else the mean of those with music or, lacking any, with sound."""
    counted = music if music.any() else np.isfinite(vectors[:, 0])
    return vectors if curve else vectors[counted].mean(0) if counted.any() else vectors[0]


def predicting_card(folder: Path) -> Card:
    card = Card.read(folder)
    if not card.spec.scored_as:
        raise MerError(
            "This is a forecast model: it needs a song's past labels, which audio does not carry. "
            "For curves from audio alone, train enmi_audio or best_curve."
        )
    return card


def _gone() -> Iterator[np.ndarray]:
    raise MerError("Live audio is not kept, so a step of it cannot be drawn.")


_loaded = lru_cache(1)(Model)


def _in_worker(folder: Path, trust_code: bool, work: Work, file: File) -> Any:
    return work(_loaded(folder, "cpu", trust_code), file, 1)


def _named(file: File, error: Exception) -> AudioError:
    return AudioError(
        f"{file}: {'there is not enough memory for it' if isinstance(error, MemoryError) else error}"
    )
