"""Runs the checks and prints their table. A child process does the work, since a CUDA error lasts until it ends."""

import os
import sys
import time
import traceback
from argparse import ArgumentParser
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from emo_ssl.errors import UserError, did_you_mean, first_line
from emo_ssl.processes import Child

MINUTES = 7.5
LONGEST_CHECK_S = 240  # after which it is taken to hang
LONGEST_DETAIL = 300
FAILED, CANNOT_START, OUT_OF_TIME, INTERRUPTED = 1, 2, 3, 130  # exit codes


class Unavailable(Exception):
    """The check does not apply to this machine."""


def main(argv=None, *, fork=False):
    parser = ArgumentParser(prog="python -m benchmarks.gpu_check", description="Check emo_ssl on this NVIDIA card.")
    parser.add_argument("names", nargs="*", metavar="CHECK", help="as in the table; by default all")
    parser.add_argument("--cpu", action="store_true", help="try the checks themselves, on the CPU at smoke size")
    parser.add_argument("--minutes", type=float, default=MINUTES, help="the time limit (default: %(default)s)")
    parser.add_argument("--log", type=Path, default=Path("runs/gpu-check.log"), help="for messages and tracebacks")
    options = parser.parse_args(argv)
    if not 0 < options.minutes <= 24 * 60:
        parser.error("--minutes must be above 0, and at most 1440.")
    try:
        options.log.parent.mkdir(parents=True, exist_ok=True)
        options.log.open("a").close()
    except OSError as error:
        parser.error(f"cannot write {options.log} ({error.strerror}). Try --log {Path(gettempdir(), 'gpu-check.log')}")
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        card = "" if options.cpu else os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
        serve = partial(_serve, options.cpu, Path(folder), options.log)
        worker = Worker(partial(Child, serve, fork=fork, env={"CUDA_VISIBLE_DEVICES": card}), 60 * options.minutes)
        try:
            return _check(worker, options.names, options.log)
        except KeyboardInterrupt:
            return INTERRUPTED
        finally:
            worker.stop()


def _check(worker, names, log):
    started, outcomes, left_out = time.monotonic(), Counter(), []
    outcome, answer = worker.ask(None)
    if outcome != "pass":
        print(answer if outcome == "FAIL" else "The time ran out before the first check. Raise --minutes.")
        return CANNOT_START if outcome == "FAIL" else OUT_OF_TIME
    machine, known = answer
    for name in (name for name in names if name not in known):
        print(f"There is no check '{name}'. {did_you_mean(name, known)}")
        return CANNOT_START
    print(f"{machine}\n\n| Check | Result | Seconds | Details |\n|---|---|--:|---|", flush=True)
    for name in dict.fromkeys(names or known):
        began = time.monotonic()
        outcome, detail = worker.ask(name)
        outcomes[outcome] += 1
        left_out += [name] * (outcome == "skipped")
        detail = " ".join(detail.replace(str(Path.home()), "~").replace("|", "/").split())[:LONGEST_DETAIL]
        print(f"| {name} | {outcome} | {time.monotonic() - began:.0f} | {detail} |", flush=True)
    print(f"\n{', '.join(f'{n} {outcome}' for outcome, n in outcomes.items())}, in {time.monotonic() - started:.0f} s.")
    if left_out:
        print(f'To run those that were skipped: make gpu-check CHECKS="{" ".join(left_out)}"')
    if outcomes["FAIL"]:
        print(f"Please attach {log} to a bug report.")
    return FAILED if outcomes["FAIL"] else OUT_OF_TIME if left_out else 0


class Worker:
    """One child serves the checks for as long as they pass, which saves each the seconds that torch takes to start."""

    def __init__(self, start, seconds):
        self.start, self.deadline, self.child = start, time.monotonic() + seconds, None

    def ask(self, name):
        """The outcome and its details."""
        if (left := self.deadline - time.monotonic()) <= 0:
            return "skipped", "the time limit was reached"
        self.child = self.child or self.start()
        try:
            self.child.connection.send(name)
            if self.child.connection.poll(min(left, LONGEST_CHECK_S)):
                answer = self.child.connection.recv()
            elif left > LONGEST_CHECK_S:
                answer = "FAIL", f"no result after {LONGEST_CHECK_S} s"
            else:
                answer = "skipped", "the time limit was reached while it ran"
        except (EOFError, OSError):
            answer = "FAIL", "its process crashed or was killed"
        if answer[0] in ("FAIL", "skipped") or name == "fall-back":  # which breaks a capture on purpose
            self.stop()
        return answer

    def stop(self):
        if self.child:
            self.child.end()
        self.child = None


def _serve(on_cpu, folder, log, parent):
    """Answers each check's name, and None with the machine's description and all the names."""
    sys.stdout = sys.stderr = log.open("a", buffering=1, encoding="utf-8")
    for descriptor in (1, 2):  # what torch's libraries and further processes print
        os.dup2(sys.stdout.fileno(), descriptor)
    while True:
        name = parent.recv()
        print(f"\n=== {name or time.ctime()}")
        try:
            from benchmarks.gpu_check.checks import CHECKS, Rig

            rig = Rig(on_cpu, folder)
            answer = "pass", CHECKS[name](rig) if name else (rig.describe(), list(CHECKS))
        except Unavailable as reason:
            answer = "n/a", str(reason)
        except Exception as error:
            traceback.print_exc()
            is_explained = isinstance(error, AssertionError | UserError)
            answer = "FAIL", str(error) if is_explained else f"{type(error).__name__}: {first_line(error)}"
        parent.send(answer)
