"""Run a command, then print what it used: python watch.py MEMORY_LIMIT COMMAND...

A process of its own, because a child's peak memory starts at the size of the process that forked it.
"""

import json
import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    if limit := int(sys.argv[1]):
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))  # all but the files that it maps to read
    started = time.perf_counter()
    status = subprocess.run(sys.argv[2:], stdout=sys.stderr).returncode
    wall_s, usage = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps([status, wall_s, usage.ru_utime + usage.ru_stime, peak_bytes]))
