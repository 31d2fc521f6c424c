"""The flags of an app's command line as pydantic models, for `session.setup`.

A field has its flag's name with underscores. `CommonArgs` has those that a run shares with the
compile, and `CompileArgs` and `RunArgs` add their own.
"""

import argparse
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model, model_validator

from openrdu.errors import hint
from openrdu.flags import Flag, compiler_flags
from sambaflow.samba import _builtin_flags as builtin

_COMMON = {
    *("arch", "n_chips", "num_tiles", "mapping", "num_spatial_batches", "inference"),
    *("batch_size", "data_parallel", "world_size", "log_level", "debug", "verbose"),
    *("target_runtime_version", "target_sambaflow_version"),
}
_OF_COMPILING = {"optim_level", "compiler_flags"}
_Fields = dict[str, Any]


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", validate_assignment=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"there is no argument {key!r}{hint(key, cls.model_fields)}")
        return given


def _field_of_builtin(flag: builtin.Builtin) -> Any:
    options = flag.options
    described = Field(options.get("default"), description=flag.help)
    if options.get("action") == "store_true":
        return bool, described
    if "choices" in options:
        return Literal[(*options["choices"], None)], described

    def convert(value: Any) -> Any:
        """As the command line does."""
        if isinstance(value, list) and options.get("action") == "append":
            return [each if isinstance(each, tuple) else convert(each) for each in value]
        try:
            return options["type"](str(value)) if "type" in options and value is not None else value
        except argparse.ArgumentTypeError as error:
            raise ValueError(str(error)) from None

    return Annotated[Any, BeforeValidator(convert)], described


def _field_of_compiler(flag: Flag) -> Any:
    if not flag.value_name:
        return bool, Field(False, description=flag.help)
    default = builtin.COMPILER_DEFAULTS.get(flag.keyword)
    kind = int | float | str | list[Any] | dict[str, Any] | None
    return kind, Field(default, description=flag.help)


def _builtin_fields(flags: Iterable[builtin.Builtin]) -> _Fields:
    return {flag.dest: _field_of_builtin(flag) for flag in flags}


def _model(name: str, base: type[BaseModel], fields: _Fields) -> Any:
    return create_model(name, __base__=base, __module__=__name__, **fields)


_idle = _builtin_fields(builtin.WITHOUT_EFFECT)
_compiler = {
    keyword: _field_of_compiler(flag)
    for keyword, flag in compiler_flags().items()
    if keyword not in builtin.NOT_FOR_APPS
}
# pydantic's models have a method `json`.
_own = _builtin_fields(x for x in (*builtin.COMMON, *builtin.RUNNING) if x.dest != "json")
_all = _idle | _compiler | _own

CommonArgs = _model("CommonArgs", _Arguments, {key: _all[key] for key in _all if key in _COMMON})
CompileArgs = _model(
    "CompileArgs",
    CommonArgs,
    {key: _all[key] for key in _all if key in {*_idle, *_compiler, *_OF_COMPILING} - _COMMON},
)
RunArgs = _model(
    "RunArgs",
    CommonArgs,
    {key: _all[key] for key in (*_own, "arch_set") if key not in _COMMON | _OF_COMPILING},
)
