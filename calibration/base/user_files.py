"""Reads and validates the TOML files that users type, with errors that name the key and the fix."""

import difflib
import re
import reprlib
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import msgspec

from nreal_observer.calibration.base.decimal_commas import USE_A_POINT, comma_hint, decimal_comma_in, split_decimal_in
from nreal_observer.calibration.base.errors import LaterVersionError, UserError, printable
from nreal_observer.calibration.base.text_files import read_text

MAX_TOML_BYTES = 1 << 20
MAX_LISTED = 30
# tomllib's time and memory grow with the square of the number of a key's parts.
LONG_DOTTED_KEY = re.compile(r"""\.(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){32}""")
# Matches a list of plain numbers in valid TOML. It also matches comments and strings, so that they can be skipped.
NUMBER_LIST = re.compile(
    r"#[^\n]*+"
    r'|"""(?:[^"\\]|\\.|"(?!""))*+"{3,5}|"(?:[^"\\]|\\.)*+"'
    r"|'''(?:[^']|'(?!''))*+'{3,5}|'[^']*+'"
    r"|\[(?P<numbers>(?:[-+\d\s,._eE]|#[^\n]*+)*+)\]",
    re.DOTALL,
)

Table = dict[str, Any]
Schema = TypeVar("Schema", bound=msgspec.Struct)

# A field's description finishes the sentence "... should be".
Coordinate = Annotated[float, msgspec.Meta(ge=-1000, le=1000, description="a number of metres")]
Point = Annotated[tuple[Coordinate, Coordinate, Coordinate], msgspec.Meta(description="[x, y, z] in metres")]
Degrees = Annotated[float, msgspec.Meta(ge=-3600, le=3600, description="a number of degrees")]
Switch = Annotated[bool, msgspec.Meta(description="true or false")]


@contextmanager
def error_context(place: object) -> Iterator[None]:
    """Puts the name of a file or table before the message of any `UserError` that is raised inside the block."""
    try:
        yield
    except UserError as error:
        kind = LaterVersionError if isinstance(error, LaterVersionError) else UserError
        raise kind(f"{place}: {error}") from None


def read_toml(path: Path) -> Table:
    text = read_text(path, MAX_TOML_BYTES)
    try:
        if not LONG_DOTTED_KEY.search(text):
            table = tomllib.loads(text)
            _refuse_decimal_commas(text)
            return table
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"is not valid TOML: {printable(str(error), 200)}.{_toml_hint(str(error), text)}") from None
    except (RecursionError, ValueError):
        pass
    raise UserError("is not valid TOML: a value is too long or too deeply nested.")


def _refuse_decimal_commas(text: str) -> None:
    """Refuses a list such as [0,5, 1], which TOML reads as three numbers although its writer may have meant two."""
    for found in NUMBER_LIST.finditer(text):
        if found["numbers"] and (suspect := decimal_comma_in(re.sub("#.*", "", found["numbers"]))):
            line, written = text.count("\n", 0, found.start()) + 1, printable(" ".join(found[0].split()))
            raise UserError(
                f"line {line}: '{printable(suspect)}' in {written} looks like a decimal comma. "
                f"{USE_A_POINT} If these are two numbers, put a space after the comma."
            )


def _toml_hint(message: str, text: str) -> str:
    if "\\" in message or "hex" in message:
        return " Write Windows paths with / or in 'single quotes'."
    if "“" in text or "\N{NO-BREAK SPACE}" in text:
        return " Use straight quotes and plain spaces: text copied from a page may have others."
    place = re.search(r"at line (\d+)", message)
    return comma_hint(text.split("\n")[int(place[1]) - 1 if place else -1])


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Returns a sentence that names the choice nearest to a mistyped word, or else lists the choices."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:100].lower(), by_lower_case, n=1)
    if close:
        return f"Did you mean '{printable(by_lower_case[close[0]])}'?"
    return f"Use one of: {some_of(by_lower_case.values())}."


def some_of(names: Iterable[str]) -> str:
    """Joins names for a message, and leaves out those after the first `MAX_LISTED`."""
    all_names = list(names)
    return ", ".join(map(printable, all_names[:MAX_LISTED])) + " …" * (len(all_names) > MAX_LISTED)


def _shown(value: object) -> str:
    """Returns a short form of a value, for an error message."""
    if isinstance(value, int) and value.bit_length() > 1000:
        return "a number that long"
    brief = reprlib.Repr()
    brief.maxlevel, brief.maxstring = 2, 80
    try:
        return brief.repr(value)
    except ValueError:
        return "a number that long"


def convert_table(table: object, schema: type[Schema]) -> Schema:
    """Validates one TOML table, whose keys may be in any letter case."""
    if not isinstance(table, dict):
        raise UserError(f"should be a table of keys, not {_shown(table)}.")
    fields = {field.name: field for field in msgspec.structs.fields(schema)}
    values: Table = {}
    for name, value in _in_lower_case(table).items():
        if name not in fields:
            raise UserError(f"unknown key '{printable(name)}'. {suggestion(name, fields)}")
        try:
            values[name] = msgspec.convert(value, fields[name].type)
        except msgspec.ValidationError:
            wanted = _description(fields[name].type)
            raise UserError(f"'{name}' should be {wanted}, not {_shown(value)}.{_value_hint(value)}") from None
    for name, field in fields.items():
        if field.required and name not in values:
            raise UserError(f"'{name}' is missing. It should be {_description(field.type)}.")
    return schema(**values)


def _value_hint(value: object) -> str:
    if isinstance(value, list):
        is_split = len(value) != 3 and split_decimal_in(
            [one for one in value if isinstance(one, int) and abs(one) < 1e9]
        )
        return f" {USE_A_POINT}" if is_split else ""
    if isinstance(value, str) and re.fullmatch(r"-?\d*[.,]?\d+", value[:100]):
        return f" Write a number without quotes.{comma_hint(value)}"
    return ""


def _in_lower_case(table: Table) -> Table:
    """Lowers the case of a table's keys. It merges [Object.A] with [object.B], and [[Marker]] with [[marker]]."""
    lowered: Table = {}
    for written, value in table.items():
        match lowered.get(written.lower()), value:
            case None, _:
                lowered[written.lower()] = value
            case dict() as earlier, dict() if earlier.keys().isdisjoint(value):
                earlier.update(value)
            case [dict(), *_] as earlier, [dict(), *_]:
                lowered[written.lower()] = [*earlier, *value]
            case _:
                raise UserError(f"'{printable(written)}' is given twice, in different letter case. Keep one.")
    return lowered


def _description(annotation: object) -> str:
    arguments = get_args(annotation)
    described = [meta.description for meta in arguments if isinstance(meta, msgspec.Meta) and meta.description]
    return described[-1] if described else _description(arguments[0])
