import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import Service

SECRET = "s" * 64
# The limit is for hangs, not for speed.
PATIENCE_MS = 60_000
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--disable-gpu",
    "--enable-unsafe-swiftshader",
]


# Not for the whole session: Playwright's event loop would be in the way of other tests' own.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "the tests need chromium; scripts/test installs it"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A small window, whose scripts must not throw."""
    page = browser.new_page(viewport={"width": 480, "height": 320})
    page.set_default_timeout(PATIENCE_MS)
    errors = []
    page.on("pageerror", lambda error: errors.append(error.stack))
    yield page
    page.close()
    assert errors == []


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """A service that needs tokens."""
    service = Service(tmp_path_factory.mktemp("guarded"), env={"FOREVIEW_SECRET": SECRET})
    service.secret = SECRET
    yield service.ready()
    service.stop()
