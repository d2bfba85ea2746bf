"""A TOML configuration file, with the environment laid over it."""

import os
import tomllib
from contextvars import ContextVar
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from streamproc.domain.errors import InputError
from streamproc.domain.times import parse_duration

_folder: ContextVar[Path] = ContextVar("folder of the file being read", default=Path())


def _duration(text: object) -> int:
    return parse_duration(str(text))


def _positive(length: int) -> int:
    if length <= 0:
        raise ValueError("must be longer than zero")
    return length


def _address(text: object) -> tuple[str, int]:
    host, _, port = str(text).rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError('must be a host and a port, as in "127.0.0.1:8050"')
    return host.strip("[]"), int(port)


RelativePath = Annotated[Path, AfterValidator(lambda path: _folder.get() / path.expanduser())]
Offset = Annotated[int, BeforeValidator(_duration)]
Duration = Annotated[Offset, AfterValidator(_positive)]
Address = Annotated[tuple[str, int], BeforeValidator(_address)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True, allow_inf_nan=False)


class ConfigFile(BaseSettings):
    model_config = SettingsConfigDict(
        extra="forbid",
        frozen=True,
        env_prefix="STREAMPROC_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        enable_decoding=False,  # or a password that looks like JSON would be read as JSON
    )

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        def environment() -> dict[str, Any]:
            return _in_case_of(init_settings(), env_settings())

        return cast(PydanticBaseSettingsSource, environment), init_settings


def _in_case_of(file: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The environment's keys come in lower case, and a station's id in the file may not be."""
    spelled = {key.lower(): key for key in file} | {key: key for key in file}
    content = {spelled.get(key, key): value for key, value in given.items()}
    for key, value in content.items():
        if isinstance(value, dict) and isinstance(file.get(key), dict):
            content[key] = _in_case_of(file[key], value)
    return content


C = TypeVar("C", bound=ConfigFile)


def load_config_file(shape: type[C], path: Path) -> C:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML in UTF-8: {error}") from error
    if private := [key for key in content if key.startswith("_")]:  # pydantic would take these as its options
        raise InputError(f"{path}: {private[0]}: unknown key")
    token = _folder.set(path.resolve().parent)
    try:
        return shape(**content)
    except ValidationError as error:
        # Never the offending values, which may be secrets.
        problems = "; ".join(_describe(problem, shape) for problem in error.errors()[:5])
        raise InputError(f"{path}: {problems}") from None
    except SettingsError as error:
        raise InputError(f"{path}: {error}") from None
    finally:
        _folder.reset(token)


def _describe(problem: ErrorDetails, shape: type[ConfigFile]) -> str:
    place = ".".join(str(part) for part in problem["loc"] if part != "[key]")
    if (variable := f"STREAMPROC_{place.replace('.', '__').upper()}") in os.environ:
        place += f" (from {variable})"
    if problem["type"] == "extra_forbidden":
        near = get_close_matches(str(problem["loc"][-1]), _keys(shape.model_json_schema()), 1)
        return f"{place}: unknown key" + "".join(
            f" (did you mean {key}?)" for key in near if key != problem["loc"][-1]
        )
    cause = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {cause}" if place else cause


def _keys(schema: dict[str, Any]) -> set[str]:
    return {
        key
        for section in (schema, *schema.get("$defs", {}).values())
        for key in section.get("properties", ())
    }
