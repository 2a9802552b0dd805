"""Each method is a folder with `settings.py`, which names its `SETTINGS`, and `task.py`, which names its `TASK`."""

METHODS = (
    "supervised",
    "frozen",
    "consistency",
    "student",
    "reconstruction",
    "barlow",
)
