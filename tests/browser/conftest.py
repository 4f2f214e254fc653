"""Fixtures that open pages in real Chromium."""

import os
import shutil
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from support.browser import PHONE_SCREEN, chromium_arguments
from support.cable import Cable

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="session")
def chromium_path():
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        pytest.skip("Chromium is not on the PATH; set CHROMIUM to its path")
    return program


@pytest.fixture
def launch(playwright, chromium_path):
    """Starts Chromium, and gives a function that opens pages in it. Any script error on them fails the test."""
    errors = []

    def launch(clip=None, sound=None, devices=1):
        browser = stack.enter_context(
            playwright.chromium.launch(executable_path=chromium_path, args=chromium_arguments(clip, sound, devices))
        )

        def open_page(url, script="", answer=None, **screen):
            """If `answer` is given, it handles every request in place of a server."""
            page = browser.new_context(ignore_https_errors=True, **(screen or PHONE_SCREEN)).new_page()
            page.on("pageerror", lambda error: errors.append(error.stack))
            page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
            page.add_init_script(script)
            if answer:
                page.route("**/*", answer)
            page.goto(url)
            return page

        return open_page

    with ExitStack() as stack:
        yield launch
    assert not errors


@pytest.fixture
def wifi():
    """Puts a proxy in front of a service's phone page. Returns the proxy, and the page's address through it."""
    with ExitStack() as stack:

        def wifi(service):
            port = urlsplit(service.phone_url).port
            proxy = stack.enter_context(closing(Cable(port)))
            return proxy, service.phone_url.replace(f":{port}/", f":{proxy.port}/")

        yield wifi
