import librosa
import numpy as np
import pytest

from mer.nn.descriptors.pitch import KRUMHANSL_MAJOR, KRUMHANSL_MINOR


def test_chroma_agrees_with_librosas(describe, chord, rate):
    audio = chord([62, 66, 69, 73])
    theirs = librosa.feature.chroma_stft(y=audio, sr=rate, tuning=0).mean(1)
    ours = describe(audio, "chroma")[1]
    assert set(np.argsort(ours)[-4:]) == {2, 6, 9, 1}
    assert np.corrcoef(ours, theirs)[0, 1] > 0.9


def test_tonal_centroid_is_the_length_of_librosas_tonnetz(describe, chord):
    values = describe(chord([57, 60, 64, 71]), "chroma", "tonal_centroid")
    tonnetz = librosa.feature.tonnetz(chroma=values[:, :12].T)
    np.testing.assert_allclose(values[:, 12], np.linalg.norm(tonnetz, axis=0), rtol=5e-3)


def test_key_strengths_are_correlations_with_the_profiles(describe, chord):
    audio = chord([57, 60, 64, 71])
    chroma = describe(audio, "chroma")[1]
    major, minor = (
        max(np.corrcoef(chroma, np.roll(profile, root))[0, 1] for root in range(12))
        for profile in (KRUMHANSL_MAJOR, KRUMHANSL_MINOR)
    )
    expected = [max(major, minor), major, minor, major - minor]
    np.testing.assert_allclose(describe(audio, "key")[1, ::3], expected, atol=5e-3)


@pytest.mark.parametrize("root", [50, 57, 66])
@pytest.mark.parametrize(("third", "sign"), [(4, 1), (3, -1)])
def test_a_cadence_has_its_mode(describe, chord, root, third, sign):
    audio = np.concatenate([chord(root + degree + np.array([0, third, 7])) for degree in (0, 5, 7, 0)])
    assert (sign * describe(audio, "key")[-1, 10:] > 0.1).all()
    assert (sign * describe(audio, "triads")[1::2, 4:] > 0.1).all()


def test_harmony_ignores_transposition(describe, chord):
    names = ("key", "intervals", "triads", "chroma_entropy", "tonal_centroid")
    notes = np.array([60, 63, 67, 70])
    np.testing.assert_allclose(describe(chord(notes + 5), *names), describe(chord(notes), *names), atol=0.08)


@pytest.mark.parametrize("semitones", range(1, 7))
def test_intervals_name_the_one_that_sounds(describe, chord, semitones):
    values = describe(chord([72, 72 + semitones], harmonics=1), "intervals")
    assert values[1, ::2].argmax() == semitones - 1


@pytest.mark.parametrize("note", [45, 55, 69, 88])
def test_finds_the_fundamental(describe, chord, noise, note):
    assert describe(chord([note]), "pitch_height")[1, 0] == pytest.approx(note, abs=0.2)
    assert (describe(chord([note]), "pitch_salience") > describe(noise(1), "pitch_salience") + 0.2).all()


def test_harmonic_change_marks_the_new_chord(describe, chord):
    change = describe(np.concatenate([chord([60, 64, 67], 1.5), chord([61, 66, 70], 1.5)]), "harmonic_change")
    assert change[:3].max() < 0.05
    assert change[3].min() > 0.8
    assert change[5, 0] < 0.05 < change[5, 1]


def test_silence_has_no_harmony(describe, rate):
    assert not describe(np.zeros(rate), "chroma", "key", "intervals", "triads", "harmonic_change").any()
