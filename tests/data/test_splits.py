import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mer.data.manifest import Clip, Manifest
from mer.data.sources import read_manifest
from mer.data.splits import given_part, make_folds, make_split
from mer.messages import MerError
from tests.support import mer


def manifest_of(groups, **columns):
    clips = tuple(
        Clip(
            f"audio/{i:03}.wav",
            Path(),
            f"t.csv, row {i + 2}",
            str(group),
            **{k: v[i] for k, v in columns.items()},
        )
        for i, group in enumerate(groups)
    )
    return Manifest("classes" if "label" in columns else "ratings", clips, grouped_by="speaker")


def parts(split):
    return split.train, split.val, split.test


def ids(split):
    return [[clip.id for clip in part] for part in parts(split)]


def sizes(split):
    return [len(part) for part in parts(split)]


def assert_sound(split, manifest):
    assert all(parts(split))
    assert sorted(sum(ids(split), [])) == sorted(clip.id for clip in manifest.clips)
    train, val, test = ({clip.group for clip in part} for part in parts(split))
    assert not test & (train | val)
    assert bool(train & val) == any("from the training groups" in note for note in split.notes)
    assert {clip.label for clip in split.train} == {clip.label for clip in manifest.clips}


@pytest.mark.parametrize("seed", range(60))
def test_any_data_splits_soundly_whatever_its_row_order(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(4, 30)
    groups = np.repeat(np.arange(count), rng.geometric(0.3, count))
    columns = {}
    if seed % 2:
        sure = [(group, label) for label in "abc" for group in rng.choice(count, 4, replace=False)]
        columns["label"] = [*rng.choice(list("abc"), len(groups), p=[0.9, 0.08, 0.02]), *(x for _, x in sure)]
        groups = [*groups, *(group for group, _ in sure)]
    manifest = manifest_of(groups, **columns)
    shuffled = replace(manifest, clips=tuple(rng.permutation(np.array(manifest.clips))))
    folds = int(rng.integers(3, count + 1))
    splits = [make_split(manifest, None, seed), *make_folds(manifest, None, folds, seed)]
    again = [make_split(shuffled, None, seed), *make_folds(shuffled, None, folds, seed)]
    for split in splits:
        assert_sound(split, manifest)
    assert list(map(ids, splits)) == list(map(ids, again))
    assert sorted(clip.id for fold in splits[1:] for clip in fold.test) == [
        clip.id for clip in manifest.clips
    ]
    if not columns:
        tested = [len(fold.test) for fold in splits[1:]]
        assert max(tested) - min(tested) <= max(Counter(groups).values())


def test_shares_and_seed():
    manifest = manifest_of(range(1000))
    assert sizes(make_split(manifest, None, 0)) == [680, 120, 200]
    assert sizes(make_split(manifest, None, 0, val_share=0.2, test_share=0.1)) == [720, 180, 100]
    assert ids(make_split(manifest, None, 0)) != ids(make_split(manifest, None, 1))


@pytest.mark.parametrize("groups", [[70, 48, 2], [58, 58, 2, 2], [40, 40, 40], [8, 8, 3, 1]])
@pytest.mark.parametrize("seed", range(3))
def test_validation_comes_near_its_share_with_few_groups(groups, seed):
    manifest = manifest_of(np.repeat(range(len(groups)), groups), label="ab" * 60)
    for split in [make_split(manifest, None, seed), *make_folds(manifest, None, 3, seed)]:
        assert_sound(split, manifest)
        train, val, _ = sizes(split)
        assert 0.07 <= val / (train + val) <= 0.45


def test_validation_borrows_whole_twins_and_leaves_the_test_alone():
    manifest = manifest_of("a" * 70 + "b" * 48 + "cc")
    twins = [[a.id, b.id] for a, b in zip(manifest.clips[::2], manifest.clips[1::2], strict=True)]
    split, whole = (make_split(manifest, None, 0, twins=twins, split_version=v) for v in (2, 1))
    assert (sizes(whole), sizes(split)) == ([70, 2, 48], [62, 10, 48])
    assert ids(split)[2] == ids(whole)[2] and split.grouped
    assert all(len(set(pair) & set(ids(split)[1])) != 1 for pair in twins)


def test_tiny_data():
    assert sizes(make_split(manifest_of("abc"), None, 0)) == [1, 1, 1]
    assert sizes(make_split(manifest_of(range(6), label="aaabbb"), None, 0)) == [2, 2, 2]
    assert [sizes(fold) for fold in make_folds(manifest_of("abc"), None, 3, 0)] == [[1, 1, 1]] * 3
    with pytest.raises(MerError, match="Too little data"):
        make_split(manifest_of("aab"), None, 0)
    with pytest.raises(MerError, match="4 folds need 4 groups"):
        make_folds(manifest_of("abc"), None, 4, 0)


@pytest.mark.parametrize(("protocol", "column"), [("grouped", "label"), ("genre", "genre")])
def test_strata_are_balanced(protocol, column):
    manifest = manifest_of(range(200), **{column: "a" * 150 + "b" * 40 + "c" * 10})
    for split in [make_split(manifest, protocol, 0), *make_folds(manifest, protocol, 5, 0)]:
        assert Counter(getattr(clip, column) for clip in split.test) == {"a": 30, "b": 8, "c": 2}


def test_as_many_folds_as_groups_leave_one_out():
    folds = make_folds(manifest_of("a" * 30 + "bbccdde"), None, 5, 0)
    assert sorted("".join({clip.group for clip in fold.test}) for fold in folds) == list("abcde")
    assert "one speaker left out" in folds[0].protocol


def test_shared_speakers_says_so():
    manifest = manifest_of([0, 1] * 50, label="a" * 70 + "b" * 30)
    splits = make_folds(manifest, "shared_speakers", 10, 0)
    assert len({tuple(ids(split)[2]) for split in splits}) == 10
    for split in splits:
        assert sizes(split) == [60, 20, 20]
        assert Counter(clip.label for clip in split.test) == {"a": 14, "b": 6}
        assert {clip.group for clip in split.test} == {"0", "1"}
        assert "speakers are shared" in split.protocol and not split.grouped


def test_a_class_too_small_is_named():
    manifest = manifest_of(range(22), label=["joy"] * 20 + ["awe"] * 2)
    with pytest.raises(MerError, match="'awe' has 2"):
        make_split(manifest, None, 0)
    with pytest.raises(MerError, match="'awe' has 2"):
        make_folds(manifest, None, 5, 0)
    given = manifest_of(range(4), label="aaba", part=["train", "val", "test", "test"])
    with pytest.raises(MerError, match="no training clip of the class 'b'"):
        make_split(given, None, 0)


def test_a_given_split_is_the_default_and_validates_on_its_training_side():
    manifest = manifest_of(np.arange(50) // 2, part=["train"] * 40 + ["test"] * 10)
    split = make_split(manifest, None, 0)
    assert_sound(split, manifest)
    assert sizes(split) == [34, 6, 10]
    assert split.test == given_part(manifest, None, "test") == manifest.clips[40:]
    assert given_part(manifest, "given", "val") == ()


def test_a_given_split_that_shares_a_group_is_refused():
    manifest = manifest_of("abca", part=["train", "train", "val", "test"])
    with pytest.raises(MerError, match="row 5: .*speaker 'a' in both train.*--data.split grouped"):
        make_split(manifest, None, 0)
    assert_sound(make_split(manifest, "grouped", 0), manifest)


def test_a_folder_lists_ids_names_or_stems(tmp_path):
    manifest = manifest_of(range(7))
    (tmp_path / "train.txt").write_bytes("\ufeffaudio\\000.wav\r\n\r\n001.mp3\r\n002\r\n999\r\n".encode())
    (tmp_path / "val.txt").write_text("3\n")
    (tmp_path / "test.txt").write_text("audio/004\nother/005.wav\n")
    split = make_split(manifest, str(tmp_path), 0)
    assert parts(split) == (manifest.clips[:3], manifest.clips[3:4], manifest.clips[4:5])
    assert "2 clips that it does not list" in split.protocol
    for lines, message in [
        ("4\n1\n", "row 3: audio/001.wav is also in the test list"),
        ("x", "names no clip"),
    ]:
        (tmp_path / "test.txt").write_text(lines)
        with pytest.raises(MerError, match=message):
            make_split(manifest, str(tmp_path), 0)


def test_protocols_that_do_not_apply():
    manifest = replace(manifest_of(range(9)), protocols={"official": {"audio/000.wav": "train"}})
    for protocol, message in [
        ("groupd", "Did you mean grouped"),
        ("given", "no split"),
        ("genre", "no genres"),
    ]:
        with pytest.raises(MerError, match=message):
            make_split(manifest, protocol, 0)
    with pytest.raises(MerError, match="has no folds"):
        make_folds(manifest, "official", 3, 0)
    with pytest.raises(MerError, match="at random"):
        given_part(manifest, "grouped", "test")


@pytest.mark.parametrize(
    ("source", "folder", "expected"),
    [("deam", "deam_music2emo", [1261, 271, 270]), ("emomusic", "emomusic_marble", [504, 115, 125])],
)
def test_real_id_lists(real_data, source, folder, expected):
    manifest = read_manifest(source, real_data / source, "ratings")
    assert sizes(make_split(manifest, str(real_data / "splits" / folder), 0)) == expected


@pytest.mark.parametrize("seed", range(5))
def test_tags_are_balanced_and_a_rare_one_refuses_nothing(seed):
    rng = np.random.default_rng(seed)
    tags = [tuple(f"t{i}" for i in range(10) if rng.random() < 0.08) for _ in range(500)]
    tags[0] += ("once",)
    manifest = manifest_of(np.arange(500) // 2, tags=tags)
    totals = Counter(tag for own in tags for tag in own)
    for split in (make_split(manifest, None, seed), *make_folds(manifest, None, 5, seed)):
        assert_sound(split, manifest)
        tested = Counter(tag for clip in split.test for tag in clip.tags)
        assert all(abs(tested[tag] - total / 5) <= 2 for tag, total in totals.items())
    assert "balanced by tag" in split.protocol


@pytest.mark.parametrize("seed", range(10))
def test_each_part_gets_clips_of_every_corpus(seed):
    manifest = manifest_of(np.arange(70) // 2, corpus=["small"] * 8 + ["large"] * 62)
    for split in (make_split(manifest, None, seed), *make_folds(manifest, None, 4, seed)):
        assert_sound(split, manifest)
        assert all({clip.corpus for clip in part} == {"small", "large"} for part in parts(split))


def test_a_fold_column_gives_the_folds(tmp_path):
    def read(folds, other="x"):
        rows = (f"{i},1,{fold},{i // 2}" for i, fold in enumerate(folds))
        (tmp_path / "t.csv").write_text("\n".join([f"file,valence,Fold,{other}", *rows]))
        return read_manifest("table", tmp_path / "t.csv", "ratings")

    folds = ["10"] * 4 + ["2", "2.0"] * 2 + ["1"] * 4
    for options in ({"folds": 3}, {"folds": 5, "folds_given": False}):
        splits = make_folds(read(folds, "group"), None, seed=0, **options)
        assert [sorted(int(clip.id) for clip in split.test) for split in splits] == [
            [*range(start, start + 4)] for start in (8, 4, 0)
        ]
    for split in splits:
        assert_sound(split, read(folds))
    assert len(make_folds(read(folds), "grouped", 4, 0)) == 4
    assert "6 of the 6 values of `artist`" in make_folds(read("12" * 6, "artist"), None, 2, 0)[0].notes[0]
    for manifest, message in [
        (read(folds), "--folds is 2, but the `fold` column has 3: 1, 2, 10"),
        (read(["NA", *folds]), "row 2: `fold` names no single fold"),
        (read("12" * 6, "group"), "has the group '0' in both"),
        (read("1" * 6), "at least 2 folds"),
    ]:
        with pytest.raises(MerError, match=message):
            make_folds(manifest, None, 2, 0)


@pytest.mark.parametrize(
    ("given", "options", "named"),
    [
        (["train", "val", "test"], ["--data.val_share=0.3", "--data.test_share=0.3"], ["test", "val"]),
        (["train", "train", "test"], ["--data.val_share=0.3", "--data.test_share=0.3"], ["test"]),
        (["train", "val", "test"], ["--data.val_share=0.3", "--data.split=grouped"], []),
        (["train", "val", "test"], ["--config=sa_bilstm"], []),
        (["train", "val", "test"], ["--config=sa_bilstm", "--data.val_share=0.15"], ["val"]),
    ],
)
def test_a_share_that_the_user_chose_in_vain_is_named(data, tmp_path, capsys, given, options, named):
    rows = pd.read_csv(data / "classes.csv", keep_default_na=False)
    rows["split"] = [given[number // 6 % 3] for number in range(len(rows))]
    rows.assign(file=[data / name for name in rows["file"]]).to_csv(tmp_path / "t.csv", index=False)
    assert mer("inspect", f"--data.root={tmp_path / 't.csv'}", *options) == 0
    assert re.findall(r"--data\.(\w+)_share has no effect", capsys.readouterr().out) == named
