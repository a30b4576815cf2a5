"""Processes that fork from a study's server. A fresh interpreter's imports take longer than a small fit."""

import os
import socket
import sys
from subprocess import CompletedProcess
from tempfile import NamedTemporaryFile

from mer.runs.study import forking, settle_in
from tests.rendering import rendering

MER = "import sys; from mer.cli.main import main; sys.exit(main(sys.argv[1:]))"
_LONGEST_SECONDS = 300


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def forked(code, *arguments, ranks=1, env=None, rendered=False):
    """As `python -c`, or as torchrun for several `ranks`. The status is that of the first rank that failed."""
    environments = [os.environ | (env or {}) | own for own in (_as_torchrun(ranks) if ranks > 1 else [{}])]
    with NamedTemporaryFile("r") as out, NamedTemporaryFile("r") as err:
        common = (code, list(map(str, arguments)), os.getcwd(), (out.name, err.name), rendered)
        processes = [forking().Process(target=_run, args=(own, *common)) for own in environments]
        try:
            for process in processes:
                process.start()
            for process in processes:
                process.join(_LONGEST_SECONDS)
                assert process.exitcode is not None, err.read()
                if process.exitcode:
                    break
            return CompletedProcess(arguments, process.exitcode, out.read(), err.read())
        finally:
            for process in processes:
                process.kill()


def _as_torchrun(ranks):
    shared = {"TORCHELASTIC_RUN_ID": "test", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    shared |= {"WORLD_SIZE": str(ranks), "LOCAL_WORLD_SIZE": str(ranks), "GROUP_RANK": "0"}
    return [shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(ranks)]


def _run(environment, code, arguments, folder, outputs, rendered):
    os.environ.clear()
    settle_in(environment, folder)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.argv[1:] = arguments
    sys.path.insert(0, folder)
    with rendering(rendered):
        exec(code, {"__name__": "__main__"})
