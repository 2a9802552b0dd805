"""The kinds of value that settings take."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, WrapSerializer, WrapValidator

Item = TypeVar("Item")


@dataclass(frozen=True)
class NoneIs:
    """The word for None in a settings file, where `null` means the profile's value."""

    word: str

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        dump = WrapSerializer(lambda value, usual: self.word if value is None else usual(value))
        return handler(Annotated[source, WrapValidator(self._read), dump])

    def _read(self, value: object, usual: Any) -> object:
        try:
            return None if value == self.word else usual(value)
        except ValidationError as error:
            raise ValueError(f"{error.errors()[0]['msg'].removeprefix('Value error, ')}, or `{self.word}`") from error


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the smaller number comes first")
    return bounds


def _distinct(values: list[Item]) -> list[Item]:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice")
    return values


def _as_list(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


Rate = Annotated[float, Field(gt=0, le=10)]
Share = Annotated[float, Field(gt=0, le=1)]
Count = Annotated[int, Field(ge=1)]
BatchSize = Annotated[int, Field(ge=2)]  # batch norm needs two samples
CropSize = Annotated[int, Field(ge=32, le=4096)]
Range = Annotated[tuple[Item, Item], AfterValidator(_ordered)]
Names = Annotated[list[Item], BeforeValidator(_as_list), AfterValidator(_distinct)]
Budgets = Names[Annotated[int, Field(ge=1, le=100, strict=True)]]
"""Percentages of the training labels."""
Seeds = Annotated[Names[Annotated[int, Field(ge=0, lt=2**31, strict=True)]], Field(min_length=1)]
