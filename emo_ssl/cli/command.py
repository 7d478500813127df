"""What all commands share: paths as typed, and errors of a few lines with no traceback."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from emo_ssl.errors import UserError


def user_path(text: str) -> Path:
    return Path(text).expanduser()


@contextmanager
def short_errors() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot spell must not end the run
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}. Check the path, its permissions and the disk's free space.")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "DefaultCPUAllocator" not in str(error):  # torch's MemoryError
            raise
        sys.exit("Error: This needs more memory than is free. Lower the sizes that you set, or use a larger machine.")
    except KeyboardInterrupt:
        print("Stopped. The same command continues from here.", file=sys.stderr)
        sys.exit(130)
