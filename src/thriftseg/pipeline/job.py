from dataclasses import dataclass

from thriftseg.plan.stages import Context
from thriftseg.tracking.journal import Journal


@dataclass(frozen=True)
class Job:
    """What a stage is given besides its plan."""

    stage: str
    fingerprint: str
    context: Context
    journal: Journal
