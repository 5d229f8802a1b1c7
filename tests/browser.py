"""Chromium, driven by Playwright, for the tests of the page and the report."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

CHROMIUM_FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-quic"),
    *("--use-fake-device-for-media-stream=device-count=2", "--use-fake-ui-for-media-stream"),
]
PHONE_VIEWPORT = {"width": 360, "height": 740}
TIMEOUT_MS = 120_000
expect.set_options(timeout=TIMEOUT_MS)


def find_chromium():
    return shutil.which("chromium") or shutil.which("google-chrome")


@contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_FLAGS)


@contextmanager
def open_checked_page(browser, **options):
    """Yields a page, then asserts that it had no uncaught error and made only local requests."""
    errors, urls = [], []
    with browser.new_page(**options) as page:
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert errors == []
    local_url_pattern = r"(blob:)?http://127\.0\.0\.1:|data:|file:"
    assert [url for url in urls if not re.match(local_url_pattern, url)] == []


def is_within_viewport(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
