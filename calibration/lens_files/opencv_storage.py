"""Parses the YAML, XML and JSON that OpenCV and ROS write, into plain values with lower-case keys.

`cv2.FileStorage` is not used: it refuses ROS's files, a BOM, and non-ASCII paths on Windows.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree import ElementTree

import yaml

from nreal_observer.calibration.base.decimal_commas import USE_A_POINT, comma_hint, split_decimal_in
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.user_files import Table

MAX_NUMBERS = 1000  # in one value that is used
MAX_VALUES, MAX_DEPTH = 500_000, 32  # OpenCV's sample program may add every corner of every photo
REPEATED = object()  # the value of a key that is given twice, differently; it is an error only if the key is used
TOO_LARGE = f"holds over {MAX_VALUES:,} values or {MAX_DEPTH} levels, which is too much for this kind of file."


def parse_storage(text: str) -> Table:
    """Parses a file's text into a table.

    YAML's scalars stay text, as YAML would read a marker's bits as an octal number, and `1e-05` as a word.
    """
    start = text.lstrip()[:1]
    try:
        if start == "<":
            if "<!ENTITY" in text:
                raise UserError("defines XML entities, which are not read. Write their values out.")
            if text.count("<") > 2 * MAX_VALUES:
                raise UserError(TOO_LARGE)
            document = _from_xml(ElementTree.fromstring(text.lstrip()), 0)
        elif start == "{":
            if text.count(",") > MAX_VALUES:
                raise UserError(TOO_LARGE)
            document = json.loads(re.sub(r"(?m)^[ \t]*//.*$", "", text), object_pairs_hook=_table)
        else:
            document = _YamlReader(_as_yaml(text)).table()
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"is not valid YAML{line}: {printable(str(error.problem))}.") from None
    except RecursionError:
        raise UserError(TOO_LARGE) from None
    except (ElementTree.ParseError, yaml.YAMLError, ValueError) as error:
        near = error.doc[max(error.pos - 3, 0) : error.pos + 3] if isinstance(error, json.JSONDecodeError) else ""
        raise UserError(f"cannot be parsed: {printable(str(error).splitlines()[0], 120)}.{comma_hint(near)}") from None
    return as_table(document)


def as_table(value: object) -> Table:
    """Returns the value if it is a mapping, and otherwise an empty table."""
    return value if isinstance(value, dict) else {}


def keyword_of(value: object, name: str) -> str:
    """Returns a name or a switch in lower case, safe to show in a message. It is empty for None."""
    _refuse_repeated(value, name)
    return "?" if isinstance(value, dict | list) else printable(str("" if value is None else value).strip().lower())


def numbers_in(value: object, name: str) -> list[float]:
    """Returns the numbers of a scalar, a list, a list of rows or an OpenCV matrix."""
    words = raw_numbers_in(value, name)
    try:
        return [float(re.sub(r"(?i)\.(nan|inf)", r"\1", word) if isinstance(word, str) else word) for word in words]
    except (TypeError, ValueError, OverflowError):
        raise UserError(f"'{name}' should hold only numbers, with a point for decimals and not a comma.") from None


def raw_numbers_in(value: object, name: str) -> list[Any]:
    """Returns the same numbers as `numbers_in`, but as they were written."""
    if isinstance(value, dict):
        value = value.get("data")
    _refuse_repeated(value, name)
    words: list[Any] = []
    for row in value if isinstance(value, list) else [value]:
        words += row.split(maxsplit=MAX_NUMBERS) if isinstance(row, str) else row if isinstance(row, list) else [row]
        if len(words) > MAX_NUMBERS:
            raise UserError(f"'{name}' holds over {MAX_NUMBERS} numbers, which is too many.")
    return words


def _refuse_repeated(value: object, name: str) -> None:
    if value is REPEATED:
        raise UserError(f"'{name}' is given twice, with different values. Keep the right one.")


def _table(pairs: Iterable[tuple[object, object]]) -> Table:
    table: Table = {}
    for key, value in pairs:
        name = key.strip().lower() if isinstance(key, str) else "?"
        table[name] = value if name not in table or table[name] == value else REPEATED
    return table


def _as_yaml(text: str) -> str:
    """Corrects what is not valid YAML: OpenCV's "%YAML:1.0" and "x:1", tabs, and the no-break spaces of a web page."""
    text = re.sub(r"(?im)^[ \t]*+%YAML.*$", "", text.replace("\N{NO-BREAK SPACE}", " "))
    indent = min(re.findall(r"(?m)^ {1,4}+(?=\w)", text), default="  ")
    return re.sub(r"(?m)^( *+\w++):(?=[^\s/\\])", r"\1: ", text.replace("\t", indent))


def _from_xml(element: ElementTree.Element, depth: int) -> object:
    if depth > MAX_DEPTH:
        raise UserError(TOO_LARGE)
    children = [(child.tag, _from_xml(child, depth + 1)) for child in element]
    if not children:
        return (element.text or "").strip().strip('"')
    return [value for _, value in children] if all(tag == "_" for tag, _ in children) else _table(children)


def _refuse_split_values(items: list[object]) -> None:
    """Refuses a decimal comma in a mapping. YAML reads {k1: -0,2} as a k1 of -0, and a key 2 that has no value."""
    for before, key, value in zip(items[1::2], items[2::2], items[3::2], strict=False):
        if (
            value == ""
            and isinstance(before, str)
            and isinstance(key, str)
            and (pair := split_decimal_in([before, key]))
        ):
            raise UserError(f"'{printable(pair)}' looks like a decimal comma. {USE_A_POINT}")


class _YamlReader:
    """Builds values from the YAML parser's events.

    It counts them, as a few aliases can stand for billions of values.
    """

    def __init__(self, text: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        self._anchors: dict[str | None, tuple[object, int]] = {}
        self._count = 0

    def table(self) -> Table:
        """Merges all the documents. OpenCV appends a new one to a file, and `rostopic echo` ends with an empty one."""
        documents = self._values_until(yaml.StreamEndEvent, 0)
        return _table(pair for document in documents for pair in as_table(document).items())

    def _values_until(self, end: type, depth: int) -> list[object]:
        values = []
        while not isinstance(event := next(self._events), end):
            if isinstance(event, yaml.NodeEvent):
                values.append(self._value(event, depth))
        return values

    def _value(self, event: Any, depth: int) -> object:
        before = self._count
        value, size = self._anchors.get(event.anchor, ("", 1)) if isinstance(event, yaml.AliasEvent) else ("", 1)
        if isinstance(event, yaml.ScalarEvent):
            value, size = event.value, 1 + len(event.value) // 32
        self._count += size
        if self._count > MAX_VALUES or depth > MAX_DEPTH:
            raise UserError(TOO_LARGE)
        if isinstance(event, yaml.SequenceStartEvent):
            value = self._values_until(yaml.SequenceEndEvent, depth + 1)
        elif isinstance(event, yaml.MappingStartEvent):
            items = self._values_until(yaml.MappingEndEvent, depth + 1)
            if event.flow_style:
                _refuse_split_values(items)
            value = _table(zip(items[::2], items[1::2], strict=True))
        if event.anchor:
            self._anchors[event.anchor] = (value, self._count - before)
        return value
