"""Songs for the benchmark: real clips joined and encoded as 44.1 kHz stereo mp3.

python -m benchmarks.songs CLIPS FOLDER COUNT REPEATS
"""

import io
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np

from mer.audio import decode, find_audio

SECONDS, RATE, DISTINCT = 45, 44100, 30


def encode(clips: list[Path]) -> bytes:
    """Bare mp3 frames, which may be repeated to make a longer recording."""
    mono = np.resize(np.concatenate([decode(clip, RATE) for clip in clips]), SECONDS * RATE)
    # The delay makes the channels differ, as a real song's do.
    frame = av.AudioFrame.from_ndarray(
        np.stack([mono, 0.7 * mono + 0.3 * np.roll(mono, 300)]), "fltp", "stereo"
    )
    frame.sample_rate, buffer = RATE, io.BytesIO()
    with av.open(buffer, "w", "mp3", options={"write_xing": "0", "id3v2_version": "0"}) as container:
        stream = container.add_stream("libmp3lame", rate=RATE, bit_rate=192000)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()


def write(clips: Path, folder: Path, count: int, repeats: int) -> None:
    """Encoding is slow, so songs recur; each has its own tag, so that no cache takes two for one."""
    files = find_audio(clips)
    with ThreadPoolExecutor() as pool:
        songs = list(pool.map(encode, [files[5 * i : 5 * i + 5] for i in range(min(count, DISTINCT))]))
    folder.mkdir(parents=True)
    for number in range(count):
        with (folder / f"{number:04}.mp3").open("wb") as file:
            file.writelines(
                [songs[number % len(songs)]] * repeats + [f"TAG{number}".encode().ljust(128, b"\0")]
            )


if __name__ == "__main__":
    write(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
