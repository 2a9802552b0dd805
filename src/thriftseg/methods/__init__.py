"""Each method is a folder with `settings.py`, which names its `SETTINGS`, and `task.py`, which names its `TASK`."""

METHODS = (
    "supervised",
    "frozen",
    "self_training",
    "consistency",
    "student",
    "reconstruction",
    "barlow",
    "distill",
)
