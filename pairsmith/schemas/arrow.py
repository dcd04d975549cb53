"""The Arrow schema of a row model. Declared, so that no shard's contents can change it."""

import enum
from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pyarrow as pa
from pydantic import BaseModel

from pairsmith.errors import UsageError

_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def arrow_schema(model: type[BaseModel], carried: Sequence[str] = ()) -> pa.Schema:
    """`carried` becomes a struct with one text field for each of the named columns."""
    fields = []
    for name, field in model.model_fields.items():
        if name == "carried":
            fields += [(name, pa.struct([(column, pa.string()) for column in carried]))] if carried else []
        else:
            fields.append((name, _type(field.annotation, f"{model.__name__}.{name}")))
    return pa.schema(fields)


def _type(annotation: Any, where: str) -> pa.DataType:
    origin, arguments = get_origin(annotation), [a for a in get_args(annotation) if a not in (NoneType, None, ...)]
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if origin is Annotated or (origin in (Union, UnionType) and len(arguments) == 1):
        return _type(arguments[0], where)
    if origin in (list, tuple) and len(set(arguments)) == 1:
        return pa.list_(_type(arguments[0], where))
    if isinstance(annotation, enum.EnumMeta):
        origin, arguments = Literal, [member.value for member in annotation]  # type: ignore[var-annotated]
    if origin is Literal and len({type(value) for value in arguments}) == 1:
        return _type(type(arguments[0]), where)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return pa.struct(list(arrow_schema(annotation)))
    raise UsageError(
        f"{where} has no fixed column type. Use str, int, float, bool, a model, or a list or optional of them."
    )


def type_name(type_: pa.DataType) -> str:
    if pa.types.is_list(type_):
        return f"list of {type_name(type_.value_type)}"
    return f"{{{', '.join(field.name for field in type_)}}}" if pa.types.is_struct(type_) else str(type_)
