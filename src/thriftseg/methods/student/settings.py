from pydantic import Field

from thriftseg.methods.method import FinetuningMethod
from thriftseg.runtime.workspace import POOL, PSEUDO_LABELS


class Student(FinetuningMethod):
    reads = POOL, PSEUDO_LABELS

    labelled_share: float = Field(default=0.1, gt=0, lt=1)
    """Of its samples, the least share with real labels."""


SETTINGS = Student
