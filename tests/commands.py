"""Commands in processes of their own, without the seconds that a new Python takes to import torch and Lightning.

One process imports the libraries, but nothing of emo_ssl, and is forked for each command. A test of what a command
imports, or of what libraries print as they load, needs `subprocess` instead.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

LIBRARIES = ["hydra", "lightning", "mne.channels.montage", "mne.io.base", "numba", "sklearn.metrics", "wandb.cli.cli"]
TIMEOUT_S = 300


def python(*arguments, cwd="."):
    """What `python ARGUMENTS` did, for `-m MODULE ...`, `-c CODE ...` or `SCRIPT ...`."""
    arguments = list(map(str, arguments))
    with TemporaryDirectory() as folder:
        streams = [str(Path(folder, name)) for name in ("stdout", "stderr")]
        run = _forked if sys.platform == "linux" else _started  # macOS's libraries do not survive a fork
        code = run(arguments, str(Path(cwd).resolve()), streams)
        return subprocess.CompletedProcess(arguments, code, *(Path(file).read_text("utf-8") for file in streams))


def _started(arguments, cwd, streams):
    with Path(streams[0]).open("wb") as stdout, Path(streams[1]).open("wb") as stderr:
        command = [sys.executable, "-X", "utf8", *arguments]
        return subprocess.call(
            command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, timeout=TIMEOUT_S
        )


def _forked(arguments, cwd, streams):
    print(json.dumps([arguments, cwd, streams, dict(os.environ)]), file=_server().stdin, flush=True)
    return int(_server().stdout.readline())


@cache
def _server():
    command, pipes = [sys.executable, "-X", "utf8", __file__], dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    server = subprocess.Popen(command, env=os.environ | {"WANDB_ERROR_REPORTING": "false"}, text=True, **pipes)
    atexit.register(server.communicate)
    return server


def _serve():
    del sys.path[0]  # this file's folder
    gc.disable()
    for name in LIBRARIES:
        import_module(name)
    gc.freeze()
    gc.enable()
    for request in sys.stdin:
        if not (child := os.fork()):
            _be_command(*json.loads(request))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _be_command(arguments, cwd, streams, environment):
    def leave():  # the last exit handler, since taking the libraries apart would last longer than most commands
        sys.stdout.flush()
        os._exit(code)

    code = 1
    atexit._clear()  # the server's, which would remove its temporary folders
    atexit.register(leave)
    signal.alarm(TIMEOUT_S)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for number, file in enumerate([os.devnull, *streams]):
        os.dup2(os.open(file, os.O_RDWR | os.O_CREAT), number)
    try:
        _interpret(arguments, cwd)
        sys.exit()
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        raise


def _interpret(arguments, cwd):
    match arguments:
        case ["-m", module, *rest]:
            sys.argv, sys.path[:0] = ["-m", *rest], [cwd]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["-c", source, *rest]:
            sys.argv, sys.path[:0] = ["-c", *rest], [cwd]
            exec(source, {"__name__": "__main__"})
        case [script, *_]:
            sys.argv, sys.path[:0] = arguments, [str(Path(script).parent)]
            runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    _serve()
