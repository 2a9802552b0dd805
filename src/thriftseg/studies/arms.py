"""An arm: one way of getting a model. A study's own arms and the user's are written alike, and read here."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeVar

from pydantic import Field, create_model

from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import DecoderName, NetworkName
from thriftseg.formats.records import Record
from thriftseg.methods import METHODS
from thriftseg.methods.method import FinetuningMethod, Method, PretrainingMethod, method_named
from thriftseg.settings.parsing import validated
from thriftseg.settings.recipes import Finetuning, Pretraining
from thriftseg.settings.values import Count, Share
from thriftseg.studies.encoder_names import EncoderName, family_of

Part = TypeVar("Part", bound=Record)
Typed = dict[str, Any]
Supervision = Literal["pce", "pce_crf", "full"]
Runs = Literal["all", "full", "single", "none"]
"""Every budget and seed; every seed with all labels; the first seed with all labels; or none."""


class ArmSettings(Finetuning):
    network: NetworkName
    encoder: EncoderName
    decoder: DecoderName = "blend"
    magnify: float = Field(default=1, ge=0.25, le=4)
    """Multiplies the scale at which images are seen."""
    weights: str = "published"
    """That, `random`, or the path of a checkpoint or of a folder that a pre-training wrote."""
    supervision: Supervision = "full"
    crf: bool = False
    """Adds the CRF loss to the data's own labels, for where those are sparse."""
    runs: Runs = "full"


class PretrainSettings(Pretraining):
    seed: int = Field(ge=0, lt=2**31)
    pool_fraction: Share
    repeats: Count


@dataclass(frozen=True)
class Arm:
    name: str
    settings: ArmSettings
    method: FinetuningMethod
    pretraining: tuple[PretrainSettings, PretrainingMethod] | None
    in_force: Typed


def part(kind: type[Part], settings: Record) -> Part:
    return kind(**values_for(kind, settings))


def values_for(kind: type[Record], settings: Record) -> Typed:
    return settings.model_dump(include=set(kind.model_fields))


def method_of(name: str, typed: Typed) -> type[Method]:
    if (method := typed.get("method", "supervised")) not in METHODS:
        raise ThriftsegError(f"params.yaml: arms.{name}.method: {method!r} is not one of {', '.join(METHODS)}")
    return method_named(method)


def read_arm(name: str, typed: Typed) -> Arm:
    """A method's own settings stand beside the recipe's: under `pretrain` if it pre-trains."""
    kind, rest, pretraining = method_of(name, typed), {k: v for k, v in typed.items() if k != "method"}, None
    if issubclass(kind, PretrainingMethod):
        if not isinstance(rest["pretrain"], dict):
            raise ThriftsegError(f"params.yaml: arms.{name}.pretrain: expected settings of the form `name: value`")
        first = validated(
            _joined(PretrainSettings, kind), rest.pop("pretrain"), "params.yaml", f"arms.{name}.pretrain."
        )
        pretraining, kind = (first, part(kind, first)), method_named("supervised")
    assert issubclass(kind, FinetuningMethod)
    settings = validated(_joined(ArmSettings, kind), rest, "params.yaml", f"arms.{name}.")
    if settings.network not in kind.networks:
        raise ThriftsegError(f"params.yaml: arms.{name}: {typed['method']} needs `network: {kind.networks[0]}`")
    if settings.network == "foundation" and family_of(settings.encoder) != "transformer":
        raise ThriftsegError(
            f"params.yaml: {name}: the network `foundation` needs a plain vision transformer, not {settings.encoder}"
        )
    if settings.network != "foundation" and settings.decoder != "blend":
        raise ThriftsegError(
            f"params.yaml: arms.{name}.decoder: only the network `foundation` has a choice of decoders"
        )
    in_force = {"method": typed.get("method", "supervised")} | settings.model_dump(mode="json")
    in_force |= {"pretrain": pretraining[0].model_dump(mode="json")} if pretraining else {}
    return Arm(name, settings, part(kind, settings), pretraining, in_force)


@cache
def _joined(settings: type[Record], method: type[Method]) -> Any:
    return create_model(settings.__name__, __base__=(settings, method))
