"""Parses the YAML, XML and JSON that OpenCV and ROS write, into plain values with lower-case keys.

`cv2.FileStorage` is not used: it refuses ROS's files, a BOM, and non-ASCII paths on Windows.
"""

import json
import re
from typing import Any
from xml.etree import ElementTree

import yaml

from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.user_files import Table

MAX_NUMBERS = 1000


def parse_storage(text: str) -> Table:
    """Scalars stay text, as YAML would read a marker's bits as an octal number and `1e-05` as a word."""
    text = text.strip()
    try:
        if text.startswith("<"):
            document = _from_xml(ElementTree.fromstring(text))
        elif text.startswith("{"):
            document = json.loads(re.sub(r"(?m)^\s*//.*$", "", text))
        else:
            # OpenCV's "%YAML:1.0" and "{ x:1 }" are not YAML.
            text = re.sub(r"(?im)^%YAML.*$", "", text).replace("\t", "    ")
            document = yaml.load(re.sub(r"(?m)^(\s*\w+):(?=[^\s/\\])", r"\1: ", text), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"is not valid YAML{line}: {error.problem}.") from None
    except (ElementTree.ParseError, yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"cannot be parsed: {str(error).splitlines()[0]}.") from None
    return table_of(document)


def table_of(value: object) -> Table:
    """The mapping with its keys in lower case, or an empty one for anything else."""
    return {str(key).lower(): item for key, item in value.items()} if isinstance(value, dict) else {}


def numbers_in(value: object, name: str) -> list[float]:
    """The numbers of a scalar, a list, rows of lists or an OpenCV matrix."""
    if isinstance(value, dict):
        value = table_of(value).get("data")
    rows = value if isinstance(value, list) else [value]
    words: list[Any] = []
    for row in rows[:MAX_NUMBERS]:
        words += row.split() if isinstance(row, str) else row if isinstance(row, list) else [row]
    try:
        return [float(re.sub(r"(?i)\.(nan|inf)", r"\1", word) if isinstance(word, str) else word) for word in words]
    except (TypeError, ValueError, OverflowError):
        raise UserError(f"'{name}' should hold only numbers.") from None


def _from_xml(element: ElementTree.Element) -> object:
    if len(element):
        return {child.tag: _from_xml(child) for child in element}
    return (element.text or "").strip().strip('"')
