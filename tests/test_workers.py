import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest

import mer as package
from mer import workers
from mer.audio import AudioError
from mer.data.recordings import Recording, open_recordings
from tests.support import RATE, mer, music, write_wav


@pytest.fixture
def songs(in_tmp, monkeypatch):
    monkeypatch.setattr(workers, "_BYTES_WORTH_PROCESSES", 0)
    names = ("a.wav", "fatal.wav", "z.wav")
    return [write_wav(in_tmp / "songs" / name, music(1, 70 + seed)) for seed, name in enumerate(names)]


@pytest.fixture
def fatal_file(monkeypatch):
    """A worker that is given fatal.wav is killed, as the kernel kills one for want of memory."""
    submit = workers._Pool.submit

    def submit_or_kill(pool, work, item):
        if "fatal.wav" in str(item):
            work, item = signal.raise_signal, signal.SIGKILL
        return submit(pool, work, item)

    monkeypatch.setattr(workers._Pool, "submit", submit_or_kill)


def test_only_the_items_that_kill_their_process_are_lost(tmp_path, capfd):
    def work(number):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if number in (0, 19):
            signal.raise_signal(signal.SIGSEGV)
        if number == 1:
            raise MemoryError
        if number == 11 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return number

    results = list(workers.in_order(work, range(20), lambda number: f"lost {number}"))
    assert results == ["lost 0", "lost 1", *range(2, 19), "lost 19"]
    assert capfd.readouterr().err == ""


def test_others_go_on_beside_a_long_item_but_only_so_far(tmp_path, monkeypatch):
    def work(number):
        (tmp_path / str(number)).touch()
        deadline = time.monotonic() + 60
        while not number and not (tmp_path / "19").exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        if not number:
            time.sleep(0.5)  # Long enough for the others to overrun, if nothing held them.
        return number

    monkeypatch.setattr(workers, "count_processes", lambda _: 2)
    monkeypatch.setattr(workers, "_MOST_HELD", 10)
    with closing(workers.in_order(work, range(200), str)) as results:
        assert next(results) == 0
        assert len(list(tmp_path.iterdir())) < 30
        assert list(results) == list(range(1, 200))


def test_a_fault_of_the_work_itself_is_raised():
    with pytest.raises(ValueError, match="invalid literal"):
        list(workers.in_order(int, ["1", "x"], str))


@pytest.mark.parametrize("recipe", [None, "cba"])
def test_prediction_names_a_fatal_file_and_keeps_the_rest(songs, trained, request, in_tmp, capsys, recipe):
    options = ["--model", trained(recipe)] if recipe else []
    request.getfixturevalue("fatal_file")
    assert mer("predict", "songs", "--output", "out.csv", *options) == 1
    rows = (in_tmp / "out.csv").read_text().splitlines()[1:]
    assert [row.split(",")[0] for row in rows] == ["songs/a.wav", "songs/z.wav"]
    assert "songs/fatal.wav: the process that read it died" in capsys.readouterr().err


def test_training_gets_the_cause_in_a_fatal_files_place(songs, fatal_file):
    results = open_recordings(songs, RATE)
    assert list(map(type, results)) == [Recording, AudioError, Recording]
    assert "died" in str(results[1])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_daemon_predicts_many_files_by_itself(songs):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    daemon = context.Process(
        target=lambda: sender.send([song.values for song in package.load().predict(songs)]), daemon=True
    )
    daemon.start()
    sender.close()
    assert receiver.recv() == [package.load().predict(song).values for song in songs]
    daemon.join()


def test_jobs_limits_the_processes(songs):
    assert not workers.worth_processes(songs, jobs=1)
    assert len(set(workers.in_order(lambda _: os.getpid(), range(9), str, jobs=1))) == 1


def test_workers_end_when_their_parent_is_killed():
    code = "import os; from mer.workers import in_order\n"
    code += "for _ in in_order(abs, [1, 2], str, 1): os.kill(os.getpid(), 9)"
    # A worker that lived on would hold the pipe open.
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120).returncode == -9
