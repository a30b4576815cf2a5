"""Running and timing whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import median

MER = [sys.executable, "-m", "mer"]
_SCRIPTS = Path(__file__).parents[1]


@dataclass(frozen=True)
class Measure:
    """One run of a command.

    Attributes:
        megabytes: The peak resident size of its largest process.
        started: Its start by the wall clock.
        cores: How many it kept busy, on average.
    """

    seconds: float
    megabytes: float
    output: str
    started: float
    cores: float

    def reported(self, name: str) -> list[float]:
        """The numbers that the process printed on lines that begin with `name`."""
        return [float(line.split()[1]) for line in self.output.splitlines() if line.startswith(f"{name} ")]

    def own_timing(self) -> "Measure":
        """With the time that the process measured itself, which leaves out its imports."""
        return replace(self, seconds=self.reported("seconds")[0])


@dataclass(frozen=True)
class Row:
    work: str
    ours: Measure
    baseline: Measure | None = None

    def cells(self) -> list[str]:
        cells = [self.work]
        for side in (self.ours, self.baseline):
            cells += [f"{side.seconds:.3g} s", f"{side.megabytes:.0f} MB"] if side else ["", ""]
        return [*cells, f"{self.baseline.seconds / self.ours.seconds:.2f}x" if self.baseline else ""]


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    scratch: Path
    vibenet: Path | None
    repeats: int
    gpu_clips: int
    gpu_songs: int
    cores: int = len(os.sched_getaffinity(0))

    @cached_property
    def gpus(self) -> list[str]:
        # In a process of its own, since a child's peak memory starts from its parent's.
        code = (
            "import torch; [print(torch.cuda.get_device_name(i)) for i in range(torch.cuda.device_count())]"
        )
        return run([sys.executable, "-c", code]).output.splitlines()

    def fresh(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def in_turn(self, *sides: Callable[[], Measure], repeats: int | None = None) -> list[Measure]:
        """Each side's median, from rounds in which every side runs once."""
        rounds = [[side() for side in sides] for _ in range(repeats or self.repeats)]
        return [
            replace(
                each[0], seconds=median(m.seconds for m in each), megabytes=median(m.megabytes for m in each)
            )
            for each in zip(*rounds, strict=True)
        ]


def job(module: str, *arguments: object) -> list[object]:
    return [sys.executable, "-m", f"benchmarks.{module}", *arguments]


def run(command: Sequence[object], **environment: object) -> Measure:
    path = os.pathsep.join(filter(None, [str(_SCRIPTS), os.environ.get("PYTHONPATH")]))
    variables = os.environ | {"PYTHONPATH": path} | {name: str(value) for name, value in environment.items()}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.time()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, env=variables)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.time() - started, status
        output.seek(0)
        errors.seek(0)
        if status:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-3000:]}")
        cores = (usage.ru_utime + usage.ru_stime) / seconds
        return Measure(seconds, usage.ru_maxrss * 1024 / 1e6, output.read(), started, cores)


def shared_megabytes(command: Sequence[object]) -> float:
    """The peak memory of a command with all its workers, where shared pages count once. Polling slows it."""
    peak = 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, _kilobytes(process.pid))
            time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed.")
    return peak * 1024 / 1e6


def _kilobytes(pid: int) -> int:
    try:
        own = Path(f"/proc/{pid}/smaps_rollup").read_text().partition("\nPss:")[2].split()[0]
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    except (OSError, IndexError):  # It has just ended.
        return 0
    return int(own) + sum(_kilobytes(int(child)) for child in children.split())


def require(same: bool, what: str) -> None:
    if not same:
        raise SystemExit(f"The two sides did not do the same job: {what}.")
