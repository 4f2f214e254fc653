"""The manual's links, source paths and options agree with the repository."""

import re
from pathlib import Path

import click
import pytest

from nreal_observer.bridge.cli.main import commands

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SOURCE_FOLDERS = ("bridge", "devices", "calibration", "scripts", "tests")
# A page may also name a path from one of these folders. It says so at its start.
BASE_FOLDERS = {"tracker.md": ("calibration/tracking",), "architecture.md": ("bridge",)}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text("utf-8"))


def anchors_of(page):
    """Returns the anchors that GitHub makes from the page's headings."""
    headings = re.findall(r"(?m)^#+ (.+)$", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """Yields the file and the anchor of each link within the repository."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
        file, _, anchor = link.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


@each_page
def test_links_and_their_anchors_exist(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {file for file, _ in links_of(readme)} - {readme} == set()


@each_page
def test_the_source_paths_that_a_page_names_exist(page):
    text = page.read_text("utf-8")
    paths = re.findall(rf"(?<![\w/.])(?:{'|'.join(SOURCE_FOLDERS)})/[\w/.-]*[\w/]", text)
    paths += re.findall(r"`([\w-]+/[\w/-]+\.(?:py|js|cs))`", text)
    folders = [ROOT, *(ROOT / folder for folder in BASE_FOLDERS.get(page.name, ()))]
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


def test_the_pages_that_the_source_names_exist():
    suffixes = (".py", ".js", ".html", ".cs", ".toml")
    files = [file for folder in SOURCE_FOLDERS for file in (ROOT / folder).rglob("*") if file.suffix in suffixes]
    named = {name for file in files for name in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text("utf-8"))}
    assert named
    assert [name for name in named if not (ROOT / name).is_file()] == []


def test_the_reference_has_every_command_and_option_and_no_other():
    reference = (ROOT / "docs/reference/commands.md").read_text("utf-8")
    context = click.Context(commands)
    names = [name for name in commands.list_commands(context) if not commands.get_command(context, name).hidden]
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []

    parameters = [each for name in names for each in commands.get_command(context, name).params]
    visible = [each for each in parameters if isinstance(each, click.Option) and not each.hidden]
    options = {name for each in visible for name in (*each.opts, *each.secondary_opts)}
    assert set(re.findall(r"--[a-z][a-z-]*", reference)) == options | {"--help", "--version"}
