class ThriftsegError(Exception):
    """A fault that the user can mend. It is shown without a traceback, so it names the file, the cause and the fix."""
