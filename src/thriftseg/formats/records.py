"""The base of everything that is stored as JSON."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from thriftseg.errors import ThriftsegError


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """A record whose format has changed brings the earlier ones up to date here."""
        return stored

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        try:
            return cls.migrated(stored) if isinstance(stored, dict) else stored
        except (KeyError, TypeError) as error:
            raise ValueError(f"is incomplete ({error})") from error

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except OSError as error:
            raise ThriftsegError(f"{path}: {error.strerror}") from error
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            hint = " (it may come from a newer thriftseg: upgrade)" if where == "format" else ""
            raise ThriftsegError(f"{path}: {where or 'not readable'}: {first['msg']}{hint}") from error

    def write(self, path: Path, indent: int | None = 1) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.model_dump_json(indent=indent) + "\n", encoding="utf-8")
