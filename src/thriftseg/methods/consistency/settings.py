from pydantic import Field

from thriftseg.methods.method import FinetuningMethod
from thriftseg.runtime.workspace import POOL
from thriftseg.settings.values import Share


class Consistency(FinetuningMethod):
    reads = (POOL,)
    networks = ("foundation",)
    work = 3.3  # two strong views and the teacher's

    confidence: Share = 0.95
    ema_decay: float = Field(default=0.996, ge=0, lt=1)


SETTINGS = Consistency
