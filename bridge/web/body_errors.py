"""Says in plain words why a request's body does not fit its schema. The pages show these sentences to the user."""

import re

import msgspec
from msgspec import inspect

from nreal_observer.calibration.base.errors import printable
from nreal_observer.calibration.base.user_files import suggestion

PLACE = re.compile(r"(?P<problem>.*?)(?: - at (?:`key` in )?`\$(?P<path>[^`]*)`)?", re.DOTALL)
STEP = re.compile(r"\.(?P<key>[^.\[]+)|\[(?P<index>[^\]]*)\]")
KEY_PROBLEM = re.compile(r"Object (?P<kind>contains unknown|missing required) field `(?P<key>.*)`", re.DOTALL)
# Any other message comes from a schema's own `__post_init__`, and is meant for the user already.
FROM_MSGSPEC = re.compile(r"Expected |Invalid (enum )?value|Number out of range|Integer value out of range")


def explain(error: msgspec.ValidationError, schema: type) -> str:
    place = PLACE.fullmatch(str(error))
    assert place
    problem, path = place["problem"], place["path"] or ""
    wanted = _type_at(inspect.type_info(schema), path)
    name = f"'{printable(path.removeprefix('.').replace('[...]', ''))}'" if path else "The request"
    if found := KEY_PROBLEM.fullmatch(problem):
        if found["kind"] == "missing required":
            return f"{name} lacks the key '{found['key']}'."
        keys = [field.encode_name for field in wanted.fields] if isinstance(wanted, inspect.StructType) else []
        advice = suggestion(found["key"], keys) if keys else "This call takes no keys."
        return f"{name} has the unknown key '{printable(found['key'])}'. {advice}"
    if FROM_MSGSPEC.match(problem):
        return f"{name} should be {_described(wanted)}."
    return problem


def _without_null(kind: inspect.Type) -> inspect.Type:
    if isinstance(kind, inspect.UnionType):
        others = [one for one in kind.types if not isinstance(one, inspect.NoneType)]
        return others[0] if len(others) == 1 else inspect.UnionType(tuple(others))
    return kind


def _type_at(kind: inspect.Type, path: str) -> inspect.Type:
    for step in STEP.finditer(path):
        match _without_null(kind.type if isinstance(kind, inspect.Metadata) else kind):
            case inspect.StructType(fields=fields) | inspect.DataclassType(fields=fields):
                kind = next((field.type for field in fields if field.encode_name == step["key"]), inspect.AnyType())
            case inspect.TupleType(item_types=items):
                kind = items[int(step["index"])]
            case inspect.CollectionType(item_type=item) | inspect.DictType(value_type=item):
                kind = item
            case _:
                return inspect.AnyType()
    return _without_null(kind)


def _described(kind: inspect.Type) -> str:
    match _without_null(kind):
        case inspect.Metadata(type=inner, extra_json_schema=extra):
            return str((extra or {}).get("description") or _described(inner))
        case inspect.UnionType(types=types):
            return " or ".join(map(_described, types))
        case inspect.LiteralType(values=values):
            return " or ".join(msgspec.json.encode(value).decode() for value in values)
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType() | inspect.FloatType() as number:
            return ("a whole number" if isinstance(number, inspect.IntType) else "a number") + _range_of(number)
        case inspect.StrType(min_length=fewest, max_length=most, pattern=None) if most:
            return f"a text of {fewest or 'up'} to {most} characters"
        case inspect.StrType(min_length=fewest, pattern=None):
            return "a text that is not empty" if fewest else "a text"
        case inspect.TupleType(item_types=items):
            return f"a list of {len(items)} values"
        case inspect.CollectionType(item_type=item, max_length=most):
            return f"a list{f' of up to {most} values' if most else ''}, in which each is {_described(item)}"
        case inspect.StructType() | inspect.DataclassType() | inspect.DictType():
            return "a JSON object"
    return "written in another form"


def _range_of(number: inspect.IntType | inspect.FloatType) -> str:
    if number.ge is not None and number.le is not None:
        return f" from {number.ge:g} to {number.le:g}"
    limits = {"of at least": number.ge, "above": number.gt, "of at most": number.le, "below": number.lt}
    return " and".join(f" {words} {limit:g}" for words, limit in limits.items() if limit is not None)
