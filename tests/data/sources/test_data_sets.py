"""Each published set, on made-up files in its layout and on the real label files."""

import numpy as np
import pytest

from mer.data.sources import native_kinds, read_manifest
from mer.data.splits import given_part, make_folds, make_split
from mer.messages import MerError


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text.replace("|", "\n"), encoding="utf-8")
    return root


def touch(root, *names):
    return write(root, dict.fromkeys(names, ""))


def fake_deam(root, crossed):
    numbers = [*range(2, 12), 1001, 1002, 2001]
    truth = dict(zip(numbers, np.random.default_rng(0).uniform(2, 8, (13, 2)).round(1), strict=True))
    static = [
        f"{n},{v},1,{a},1" for n, x in truth.items() for v, a in [x[::-1] if crossed and n < 1000 else x]
    ]
    header = "song_id, valence_mean, valence_std, arousal_mean, arousal_std|"
    files = {
        "labels/song_level/static_annotations_averaged_songs_1_2000.csv": header + "|".join(static[:-1]),
        "labels/song_level/static_annotations_averaged_songs_2000_2058.csv": header + static[-1],
        "metadata/metadata_2014.csv": "Id,Genre,tags|1001,Rock-Pop,loud,fast",
        "MEMD_audio/2.ogg": "",
    }
    for i, target in enumerate(["valence", "arousal"]):
        rows = [f"{n}" + f",{(x[i] - 5) / 4}" * (2 + (n == 2001) * (1 + i)) for n, x in truth.items()]
        rows[1] += ",,0"
        header = ",".join(["song_id", *(f"sample_{ms}ms" for ms in range(15000, 17000, 500))])
        files[f"labels/dynamic/{target}.csv"] = "|".join([header, *rows])
    write(root, files)
    return np.array(list(truth.values()))


def ratings(manifest):
    return np.array([clip.ratings for clip in manifest.clips])


@pytest.mark.parametrize("crossed", [True, False])
def test_deam_is_mended_only_where_it_is_crossed(tmp_path, crossed):
    truth = fake_deam(tmp_path, crossed)
    manifest = read_manifest("deam", tmp_path, "ratings")
    np.testing.assert_array_equal(ratings(manifest), truth)
    assert any("Mended" in note for note in manifest.notes) == crossed
    np.testing.assert_array_equal(
        ratings(read_manifest("deam", tmp_path, "ratings", targets=["arousal"])), truth[:, 1:]
    )
    published = ratings(read_manifest("deam", tmp_path, "ratings", labels="published"))
    np.testing.assert_array_equal(published[:10], truth[:10, ::-1] if crossed else truth[:10])


def test_deam_without_its_curves_cannot_be_checked(tmp_path):
    fake_deam(tmp_path, True)
    (tmp_path / "labels/dynamic/valence.csv").unlink()
    with pytest.raises(MerError, match="--data.labels published"):
        read_manifest("deam", tmp_path, "ratings")


def test_deam_curves_and_splits(tmp_path):
    truth = fake_deam(tmp_path, True)
    manifest = read_manifest("deam", tmp_path, "curves")
    first, second, *_, full = manifest.clips
    assert (first.id, second.id, manifest.clips[10].genre) == ("MEMD_audio/2.ogg", "MEMD_audio/3.mp3", "rock")
    assert np.isnan(second.ratings[:29]).all()
    np.testing.assert_allclose(second.ratings[29:], [(truth[1] - 5) / 4] * 2)
    assert np.isnan(full.ratings[-1]).tolist() == [True, False]
    assert given_part(manifest, "mediaeval2014", "test") == manifest.clips[10:12]
    assert make_split(manifest, "mediaeval2015", 0).test == (full,)
    tested = {clip for fold in make_folds(manifest, "clips_45s", 3, 0) for clip in fold.test}
    assert tested == set(manifest.clips) - {full}


def test_soundtracks_after_a_spreadsheet(tmp_path):
    files = {
        "mean_ratings_set1.csv": "Number;valence;energy|1;2,5;3|2;4;5|3;6;7",
        "set1_tracklist.csv": "Nro;Album name|1;The Portait of a Lady|2;The Portrait of a Lady |3;Other",
    }
    touch(write(tmp_path, files), "Set1/mp3/001.wav", "Set2/001.wav")
    manifest = read_manifest("soundtracks", tmp_path, "ratings")
    assert [clip.id for clip in manifest.clips] == ["Set1/mp3/001.wav", "Set1/002.mp3", "Set1/003.mp3"]
    assert [clip.group for clip in manifest.clips] == ["The Portrait of a Lady"] * 2 + ["Other"]
    assert ratings(manifest).tolist() == [[2.5, 3], [4, 5], [6, 7]]
    with pytest.raises(MerError, match="no `arousal`.*energy"):
        read_manifest("soundtracks", tmp_path, "ratings", targets=["arousal"])
    with pytest.raises(MerError, match="row 2: song 1 may be"):
        read_manifest("soundtracks", touch(tmp_path, "Set1/001.mp3"), "ratings")


def test_emomusic(tmp_path):
    files = {
        "static_annotations.csv": "song_id,mean_arousal,mean_valence|2,1,9|3,2,8",
        "songs_info.csv": "song_id,Artist,Genre,Mediaeval 2013 set|"
        '2,"A\t","\tJazz\t",development|3,a,Pop,evaluation',
        "valence_cont_average.csv": "song_id,sample_15000ms|2,0.1|3,0.2",
        "arousal_cont_average.csv": "song_id,sample_15000ms|3,0.4|2,0.3",
    }
    manifest = read_manifest("emomusic", write(tmp_path, files), "ratings", group="artist")
    assert ratings(manifest).tolist() == [[9, 1], [8, 2]]
    assert [(c.group, c.genre, c.part) for c in manifest.clips] == [
        ("A", "jazz", "train"),
        ("A", "pop", "test"),
    ]
    assert ratings(read_manifest("emomusic", tmp_path, "curves"))[:, 29].tolist() == [[0.1, 0.3], [0.2, 0.4]]
    write(tmp_path, {"arousal_cont_average.csv": "song_id,sample_15000ms|3,0.4"})
    with pytest.raises(MerError, match="row 2: song 2 is missing from arousal_cont_average.csv"):
        read_manifest("emomusic", tmp_path, "curves")


def test_pmemo(tmp_path):
    files = {
        "annotations/static_annotations.csv": "musicId,Arousal(mean),Valence(mean)|4,0.1,0.9",
        "annotations/dynamic_annotations.csv": "musicId,frameTime,Arousal(mean),Valence(mean)|4,15.5,0.2,0.8",
    }
    assert ratings(read_manifest("pmemo", write(tmp_path, files), "ratings")).tolist() == [[0.9, 0.1]]
    (clip,) = read_manifest("pmemo", tmp_path, "curves").clips
    assert (clip.id, clip.ratings[30:].tolist()) == ("chorus/4.mp3", [[0.8, 0.2]])


def described(manifest):
    return [(clip.group, clip.label) for clip in manifest.clips]


def test_emodb(tmp_path):
    manifest = read_manifest(
        "emodb", touch(tmp_path, "wav/21a01Wa.wav", "wav/22b02Ab.flac", "x.wav"), "classes"
    )
    assert described(manifest) == [("21", "anger"), ("22", "fear")]
    assert "x.wav" in manifest.notes[0]
    with pytest.raises(MerError, match="one recording twice"):
        read_manifest("emodb", touch(tmp_path, "copy/21a01Wa.mp3"), "classes")


def test_ravdess(tmp_path):
    names = ["03-01-08-01-01-01-01.wav", "03-02-02-01-02-01-24.wav", "01-02-02-01-02-01-24.mp4"]
    manifest = read_manifest("ravdess", touch(tmp_path, *names), "classes")
    assert described(manifest) == [("01", "surprised"), ("24", "calm")]


def test_folders(tmp_path):
    touch(
        tmp_path, "NA/ann/a.WAV", "sad/ann/a.mp3", "sad/cover.jpg", "sad/._a.mp3", ".git/b.wav", "loose.wav"
    )
    manifest = read_manifest("folders", tmp_path, "classes")
    assert described(manifest) == [("NA/ann/a.WAV", "NA"), ("sad/ann/a.mp3", "sad")]
    assert "loose.wav" in manifest.notes[0]
    assert described(read_manifest("folders", tmp_path, "classes", group="folder")) == [
        ("ann", "NA"),
        ("ann", "sad"),
    ]
    (tmp_path / "sad/link.wav").symlink_to(tmp_path / "NA/ann/a.WAV")
    with pytest.raises(MerError, match="NA/ann/a.WAV and sad/link.wav"):
        read_manifest("folders", tmp_path, "classes")


def test_folders_with_a_split(tmp_path):
    touch(tmp_path, "Train/joy/a.wav", "Train/sad/b.wav", "test/joy/c.wav")
    manifest = read_manifest("folders", tmp_path, "classes")
    assert [(c.label, c.part) for c in manifest.clips] == [
        ("joy", "train"),
        ("sad", "train"),
        ("joy", "test"),
    ]


@pytest.mark.parametrize(
    "source", ["table", "folders", "soundtracks", "deam", "emomusic", "pmemo", "emodb", "ravdess"]
)
def test_a_wrong_root_is_named(tmp_path, source):
    with pytest.raises(MerError, match="Pass --data.root"):
        native_kinds(source, None)
    with pytest.raises(MerError, match="does not exist"):
        native_kinds(source, tmp_path / "none")
    with pytest.raises(MerError, match=tmp_path.name):
        read_manifest(source, tmp_path, native_kinds(source, tmp_path)[0])


def test_a_wrong_source_or_kind_gets_a_suggestion(tmp_path):
    with pytest.raises(MerError, match="Did you mean emodb"):
        read_manifest("emo_db", tmp_path, "classes")
    with pytest.raises(MerError, match="sa_bilstm, best_class"):
        read_manifest("emodb", tmp_path, "ratings")


@pytest.mark.parametrize(
    ("source", "root", "clips", "groups", "with_audio"),
    [
        ("soundtracks", "soundtracks", 360, 45, 360),
        ("emodb", "emodb", 535, 10, 535),
        ("deam", "deam", 1802, 1802, 50),
        ("emomusic", "emomusic", 744, 744, 0),
        ("pmemo", "pmemo", 767, 767, 0),
        ("table", "deam_excerpts/curves.csv", 1802, 1802, 1802),
    ],
)
def test_real_sets_parse_in_full(real_data, source, root, clips, groups, with_audio):
    for kind in native_kinds(source, real_data / root):
        manifest = read_manifest(source, real_data / root, kind)
        assert len(manifest.clips) == clips
        assert len({clip.group for clip in manifest.clips}) == groups
        assert sum(clip.path.exists() for clip in manifest.clips) >= with_audio


@pytest.mark.parametrize(("kind", "table"), [("ratings", "clips.csv"), ("curves", "curves.csv")])
def test_real_deam_agrees_with_the_tables_of_its_excerpts(real_data, kind, table):
    songs = {c.path.stem: c.ratings for c in read_manifest("deam", real_data / "deam", kind).clips}
    for clip in read_manifest("table", real_data / "deam_excerpts" / table, kind).clips:
        song = songs[clip.path.stem]
        np.testing.assert_allclose(clip.ratings, song[60:80] if kind == "curves" else song, atol=1e-5)


def test_real_soundtracks_fit_their_bounds(real_data):
    targets = ["valence", "energy", "tension", "anger", "fear", "happy", "sad", "tender"]
    manifest = read_manifest("soundtracks", real_data / "soundtracks", "ratings", targets=targets)
    assert (ratings(manifest).max(axis=0) <= np.array(manifest.scales)[:, 1]).all()
