"""Reads the tables of a scene file that name a model: [object.KEY], its rules, and [[furniture]]."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from nreal_observer.bridge.scene.files import MODEL_SUFFIXES, typed_model_path
from nreal_observer.bridge.scene.styles import FLAG_BITS, PRIMITIVES, Furniture, ObjectStyle, Rule, Scale
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.user_files import Table, convert_table, error_context, suggestion
from nreal_observer.devices.sharing.values import FIXED_FIELDS, field_type

MAX_RULES = 100
MAX_FURNITURE_SIZE = 30.0  # metres
FIELD_IN_LABEL = re.compile(r"\{(\w+)\}")
KEYWORD_KEYS = ("look", "play", "flag", "method")  # their values are keywords, in any letter case
EFFECTS = ("clip", "color", "scale", "opacity", "visible", "label")
NUMERIC_TYPES = FIXED_FIELDS.keys() - {"transform", "vector2", "vector3", "quaternion"}


def lower_keywords(table: Table) -> Table:
    """Returns the table with its keyword values in lower case."""
    return {
        key: value.lower() if key.lower() in KEYWORD_KEYS and isinstance(value, str) else value
        for key, value in table.items()
    }


def read_object(table: Table, folder: Path) -> ObjectStyle:
    rules = [value for key, value in table.items() if key.lower() == "when"]
    if not all(isinstance(group, list) and all(isinstance(rule, dict) for rule in group) for group in rules):
        raise UserError("'when' needs double brackets, as in [[object.KEY.when]].")
    if sum(map(len, rules)) > MAX_RULES:
        raise UserError(f"has more than {MAX_RULES} rules. Remove some.")
    style = convert_table(
        lower_keywords({key: value for key, value in table.items() if key.lower() != "when"}), ObjectStyle
    )
    _check_scale(style.scale)
    if style.height is not None and style.scale != 1:
        raise UserError("has both 'height' and 'scale', which each set its size. Remove one.")
    fields = _Fields(style.fields)
    model = _resolve_model(style.model, folder) if style.model else None
    if model not in (None, "none") and "transform" not in fields.types:
        raise UserError("has a model, but no 'transform' among its fields to say where it is.")
    return structs.replace(
        style,
        fields=fields.types,
        model=model,
        label=fields.with_numbers(style.label),
        color_from=fields.number("color_from", style.color_from, ("vector3", "quaternion", "string")),
        scale_from=fields.number("scale_from", style.scale_from, (*NUMERIC_TYPES, "vector3")),
        when=tuple(
            _read_rule(number, rule, fields) for number, rule in enumerate((r for group in rules for r in group), 1)
        ),
    )


def read_furniture(table: Table, folder: Path) -> Furniture:
    piece = convert_table(table, Furniture)
    _check_scale(piece.scale)
    model, size = _resolve_model(piece.model, folder), piece.size
    if model not in PRIMITIVES and size:
        raise UserError("a glTF model has a size of its own. Give 'scale' instead of 'size'.")
    if model == "plane" and size and len(size) in (2, 3):
        size = (size[0], 1.0, size[-1])
    if model in PRIMITIVES and not (size and len(size) == 3 and all(0 < side <= MAX_FURNITURE_SIZE for side in size)):
        shape = "[width, depth]" if model == "plane" else "[width, height, depth]"
        given = f", not {list(piece.size)}" if piece.size else ""
        raise UserError(f"'size' should be {shape} in metres, up to {MAX_FURNITURE_SIZE:.0f} (75 cm is 0.75){given}.")
    return structs.replace(piece, model=model, size=size)


class _Fields:
    """An object's synchronised fields. Each is written as a type, or as a type and a name, such as "int score"."""

    def __init__(self, written: Iterable[str]) -> None:
        self._numbers: dict[str, int] = {}
        self.types = tuple(self._read_type(number, field) for number, field in enumerate(written, 1))

    def _read_type(self, number: int, written: str) -> str:
        kind, _, name = written.strip().rpartition(" ")
        try:
            return field_type(written)
        except UserError:
            if not (kind and name.isidentifier()):
                raise
        if self._numbers.setdefault(name.lower(), number) != number:
            raise UserError(f"two fields are named '{name}'. Rename one.")
        return field_type(kind)

    def number(self, key: str, written: str | int | None, types: Iterable[str] | None = None) -> int | None:
        """Returns the number, from 1, of the field that `key` refers to. The field must have one of `types`."""
        if written is None:
            return None
        text = str(written).lower()
        number = int(text) if text.isascii() and text.isdigit() else self._numbers.get(text, 0)
        if not 1 <= number <= len(self.types):
            fix = suggestion(text, self._numbers) if self._numbers else "Name it in 'fields', as in \"int score\"."
            raise UserError(f"'{key}' asks for field '{written}', and there is none. {fix}")
        if types is not None and self.types[number - 1] not in types:
            usable = ", ".join(sorted(types))
            raise UserError(f"'{key}' cannot use field '{written}', a {self.types[number - 1]}. It takes: {usable}.")
        return number

    def with_numbers(self, label: str | None) -> str | None:
        """Replaces each {name} in a label by the field's {number}."""
        return label and FIELD_IN_LABEL.sub(lambda found: f"{{{self.number('label', found[1])}}}", label)


def _read_rule(number: int, table: Table, fields: _Fields) -> Rule:
    with error_context(f"'when' number {number}"):
        rule = convert_table(lower_keywords(table), Rule)
        if sum(cause is not None for cause in (rule.rpc, rule.flag, rule.value)) != 1:
            raise UserError("needs one cause: 'rpc', 'flag' or 'value'.")
        if all(getattr(rule, effect) is None for effect in EFFECTS):
            raise UserError(f"changes nothing. Add one of: {', '.join(EFFECTS)}.")
        has_range = rule.above is not None or rule.below is not None
        if (has_range and rule.value is None) or (rule.equals is not None and rule.rpc):
            raise UserError("'above' and 'below' go with 'value', and 'equals' with 'value' or 'flag'.")
        if rule.scale is not None:
            _check_scale(rule.scale)
        types = NUMERIC_TYPES if has_range else {*NUMERIC_TYPES, "string"}
        if rule.equals is not None:
            types = types & ({"string"} if isinstance(rule.equals, str) else NUMERIC_TYPES)
        value = fields.number("value", rule.value, types)
        return structs.replace(rule, flag=_flag_bit(rule.flag), value=value, label=fields.with_numbers(rule.label))


def _flag_bit(flag: str | int | None) -> int | None:
    if isinstance(flag, str):
        if flag not in FLAG_BITS:
            raise UserError(f"flag '{flag}' is unknown. {suggestion(flag, FLAG_BITS)}")
        return FLAG_BITS[flag]
    if flag is not None and not 0 <= flag < 32:
        raise UserError(f"'flag' should be a name, or a bit from 0 to 31, not {flag}.")
    return flag


def _check_scale(scale: Scale) -> None:
    if not all(1e-6 <= factor <= 1e4 for factor in (scale if isinstance(scale, tuple) else [scale])):
        raise UserError(f"'scale' should be positive, from 0.000001 to 10000, not {scale}.")


def _resolve_model(written: str, folder: Path) -> str:
    """Returns a primitive's name in lower case, or a model file's absolute path."""
    if written.lower() in PRIMITIVES:
        return written.lower()
    if Path(written).suffix.lower() not in MODEL_SUFFIXES:
        raise UserError(
            f"model '{written}' is not a primitive, or a .glb or .gltf file. {suggestion(written, PRIMITIVES)}"
        )
    path = typed_model_path(written, folder)
    if not os.path.isfile(path):  # noqa: PTH113  (Path's method raises for an overlong name)
        raise UserError(f"model '{written}' was not found at {path}. Paths start from the scene file's folder.")
    return str(path)
