"""What a player plays is decoded, and nothing but the file itself is opened."""

import socket
import struct
import threading

import av
import numpy as np
import pytest

from mer.audio import AudioError, AudioFile, decode, find_audio, join, stream_file
from tests.audio.samples import write_tracks
from tests.support import RATE, encode, music, write_wav

SECONDS = 4


def song(path, codec, rate=48000, channels=2):
    return encode(path, np.tile(music(SECONDS, rate=rate), (channels, 1)), rate, codec)


def play(path):
    file = AudioFile(path)
    return join(stream_file(file, RATE), RATE), file.note


def ape_tag(picture):
    item = struct.pack("<2I", len(picture), 2) + b"Cover Art (Front)\0" + picture
    return item + struct.pack("<8s4I8x", b"APETAGEX", 2000, len(item) + 32, 1, 0)


@pytest.mark.parametrize(
    ("name", "codec", "before", "after"),
    [
        ("a.mp3", "libmp3lame", b"", ape_tag(np.random.default_rng(1).bytes(400_000))),
        ("a.mp3", "libmp3lame", b"", bytes(500_000)),
        ("a.mp3", "libmp3lame", bytes(5000), b""),
        ("a.wv", "wavpack", b"", b"TAG" + bytes(125)),
        ("a.flac", "flac", b"", b"TAG" + bytes(125)),
    ],
    ids=["cover", "padding after", "padding before", "tagged wavpack", "tagged flac"],
)
def test_tags_and_padding_are_not_heard(tmp_path, name, codec, before, after):
    path = song(tmp_path / name, codec)
    clean = decode(path, RATE)
    path.write_bytes(before + path.read_bytes() + after)
    found, note = play(path)
    assert note is None and abs(len(found) - len(clean)) < 0.06 * RATE
    assert np.std(found) == pytest.approx(np.std(clean), rel=0.02)


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.opus", "libopus")])
def test_joined_files_play_one_after_the_other(tmp_path, name, codec):
    forms = [(48000, 2), (48000, 2), (24000, 1), (48000, 2)]
    path = tmp_path / name
    path.write_bytes(b"".join([song(path, codec, *form).read_bytes() for form in forms]))
    found, note = play(path)
    assert note is None and len(found) / RATE == pytest.approx(len(forms) * SECONDS, abs=0.3)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.m4a", "aac"), ("a.flac", "flac"), ("a.mp3", "libmp3lame"), ("a.ac3", "ac3")]
)
def test_damage_costs_only_its_own_packets(tmp_path, name, codec):
    clean = song(tmp_path / name, codec).read_bytes()
    for seed in range(8):
        random = np.random.default_rng(seed)
        at = int(random.uniform(0.2, 0.8) * len(clean))
        (tmp_path / name).write_bytes(clean[:at] + random.bytes(300) + clean[at + 300 :])
        found = decode(tmp_path / name, RATE)
        assert len(found) / RATE == pytest.approx(SECONDS, abs=0.3) and np.abs(found).max() < 8


def test_a_packet_that_decodes_to_a_burst_is_clipped(tmp_path):
    path = song(tmp_path / "a.m4a", "aac", channels=1)
    with av.open(str(path)) as container:
        at = list(container.demux())[50].pos
    content = bytearray(path.read_bytes())
    # The packet's gain starts at its eighth bit.
    content[at + 1] |= 0xC0
    path.write_bytes(content)
    with av.open(str(path)) as container:
        assert max(np.abs(frame.to_ndarray()).max() for frame in container.decode()) > 100
    assert np.abs(decode(path, 48000)).max() == 1


@pytest.mark.parametrize(
    ("name", "codec", "states_length"),
    [
        ("a.wav", "pcm_s16le", True),
        ("a.aiff", "pcm_s16be", True),
        ("a.flac", "flac", True),
        ("a.mp3", "libmp3lame", True),
        ("a.mka", "flac", True),
        ("a.opus", "libopus", False),
        ("a.aac", "aac", False),
    ],
)
def test_a_cut_file_plays_as_far_as_it_goes(tmp_path, name, codec, states_length):
    path = song(tmp_path / name, codec)
    whole, note = play(path)
    assert note is None
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    part, note = play(path)
    assert 0.4 < len(part) / len(whole) < 0.8
    np.testing.assert_array_equal(part[:RATE], whole[:RATE])
    assert ("of the 4.0 s" in note) if states_length else note is None


@pytest.mark.parametrize(("form", "codec"), [("ogg", "libopus"), ("matroska", "flac"), ("mp4", "aac")])
def test_a_late_start_is_no_shortfall(tmp_path, form, codec):
    found, note = play(write_tracks(tmp_path / "a", form, codec, [music(SECONDS, rate=48000)], start=300))
    assert note is None and len(found) / RATE == pytest.approx(SECONDS, abs=0.1)


def test_a_guessed_length_earns_no_note(tmp_path):
    def frames(bit_rate):
        with av.open(str(tmp_path / "a.mp3"), "w", options={"write_xing": "0", "id3v2_version": "0"}) as out:
            stream = out.add_stream("libmp3lame", rate=48000, layout="mono", bit_rate=bit_rate)
            frame = av.AudioFrame.from_ndarray(music(SECONDS, rate=48000)[None], "fltp", "mono")
            frame.sample_rate = 48000
            out.mux([*stream.encode(frame), *stream.encode(None)])
        return (tmp_path / "a.mp3").read_bytes()

    (tmp_path / "a.mp3").write_bytes(frames(32000) + frames(320000))
    with av.open(str(tmp_path / "a.mp3")) as container:
        assert container.duration / 1e6 > 3 * SECONDS
    assert play(tmp_path / "a.mp3")[1] is None


@pytest.mark.parametrize(
    ("extension", "form", "codec"),
    [
        ("ac3", "ac3", "ac3"),
        ("eac3", "eac3", "eac3"),
        ("tta", "tta", "tta"),
        ("m4r", "ipod", "aac"),
        ("weba", "webm", "libopus"),
        ("ts", "mpegts", "mp2"),
    ],
)
def test_rarer_formats_are_found_and_read(tmp_path, extension, form, codec):
    path = write_tracks(tmp_path / f"a.{extension}", form, codec, [music(2, rate=48000)])
    assert find_audio(tmp_path) == [path]
    assert np.std(decode(path, RATE)) == pytest.approx(np.std(music(2)), rel=0.1)


def test_dsd(tmp_path):
    rate, block = 2_822_400, 4096
    tone = 0.4 * np.sin(2 * np.pi * 440 * np.arange(20 * 8 * block) / rate)
    # A first-order sigma-delta modulator emits a one whenever its running sum passes a whole number.
    bits = np.diff(np.floor(np.cumsum((tone + 1) / 2)), prepend=0).astype(np.uint8)
    data = np.packbits(bits, bitorder="little").tobytes()
    head = struct.pack("<4s3Q", b"DSD ", 28, 92 + len(data), 0)
    head += struct.pack("<4sQ6IQ2I", b"fmt ", 52, 1, 0, 1, 1, rate, 1, len(bits), block, 0)
    (tmp_path / "a.dsf").write_bytes(head + struct.pack("<4sQ", b"data", 12 + len(data)) + data)
    found = decode(tmp_path / "a.dsf", RATE)
    assert np.abs(np.fft.rfft(found, RATE)).argmax() == 440


@pytest.mark.parametrize(("default", "heard"), [(None, 0), (0, 0), (1, 1)])
def test_the_default_track_is_taken(tmp_path, default, heard):
    tracks = [music(2, seed, 48000) for seed in range(3)]
    path = write_tracks(tmp_path / "film.mkv", "matroska", "flac", tracks, default=default)
    assert np.corrcoef(decode(path, RATE), music(2, heard))[0, 1] > 0.99


def test_a_track_without_a_decoder_is_passed_over_or_named(tmp_path):
    tracks = [music(1, seed, 48000) for seed in range(2)]
    path = write_tracks(tmp_path / "film.mkv", "matroska", "pcm_s16le", tracks, default=0)
    path.write_bytes(path.read_bytes().replace(b"A_PCM/INT/LIT", b"A_NOT/A/CODEC", 1))
    assert np.corrcoef(decode(path, RATE), music(1, 1))[0, 1] > 0.99
    path.write_bytes(path.read_bytes().replace(b"A_PCM/INT/LIT", b"A_NOT/A/CODEC"))
    with pytest.raises(AudioError, match="no decoder"):
        decode(path, RATE)


@pytest.mark.parametrize("extension", ["mp3", "flac", "aac", "ac3", "ts"])
def test_what_yields_no_audio_is_an_error(tmp_path, extension):
    for content in (np.random.default_rng(0).bytes(300_000), bytes(50_000), b"<html>Not found</html>\n" * 99):
        (tmp_path / f"a.{extension}").write_bytes(content)
        with pytest.raises(AudioError):
            decode(tmp_path / f"a.{extension}", RATE)


@pytest.mark.parametrize("extension", ["mp3", "m3u8", "ffconcat", "mpd"])
def test_playlists_lead_to_no_other_file_and_no_server(in_tmp, extension):
    write_wav(in_tmp / "other.wav", music(1))
    song(in_tmp / "other.aac", "aac")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/other.aac"
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"
        dash = (
            '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" type="static"><Period>'
            '<AdaptationSet mimeType="audio/mp4"><Representation id="0"><BaseURL>{}</BaseURL>'
            "</Representation></AdaptationSet></Period></MPD>"
        )
        for form in (hls, dash, "ffconcat version 1.0\nfile {}\n"):
            for target in ("other.wav", "other.aac", address):
                (in_tmp / f"list.{extension}").write_text(form.format(target))
                with pytest.raises(AudioError, match="not audio"):
                    decode(in_tmp / f"list.{extension}", RATE)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_decoding_in_a_thread_gives_the_same_samples_and_stops_with_its_reader(tmp_path, monkeypatch):
    monkeypatch.setattr("mer.audio.decoding.BLOCK_SAMPLES", 4000)
    path, before = song(tmp_path / "a.flac", "flac"), set(threading.enumerate())
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    file, (samples, note) = AudioFile(path, threaded=True), play(path)
    np.testing.assert_array_equal(join(stream_file(file, RATE), RATE), samples)
    assert file.note == note is not None
    next(blocks := file.blocks())
    assert set(threading.enumerate()) - before
    blocks.close()
    assert not set(threading.enumerate()) - before
