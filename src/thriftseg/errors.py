import sys
from collections.abc import Iterator
from contextlib import contextmanager


class ThriftsegError(Exception):
    """A fault that the user can mend. It is shown without a traceback, so it names the file, the cause and the fix."""


@contextmanager
def plain_errors() -> Iterator[None]:
    """For a program's outermost call."""
    try:
        yield
    except ThriftsegError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if error.strerror is None:
            raise
        sys.exit(f"error: {error.filename or 'a file could not be read or written'}: {error.strerror}")
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        sys.exit(130)
