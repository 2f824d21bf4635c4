"""Open pages in the Chromium on PATH. Nothing is ever downloaded."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def browser_page(width=1200, height=900, **context_options):
    """A Playwright page that gathers script errors in `page.errors` and URLs in `page.requested`."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_context(viewport={"width": width, "height": height}, **context_options).new_page()
        page.errors, page.requested = [], []
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("request", lambda request: page.requested.append(request.url))
        try:
            yield page
        finally:
            browser.close()
