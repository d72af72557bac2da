"""One server process for all browser tests, with a new tenant for each."""

import os
import shutil
from datetime import UTC, datetime
from itertools import count

import pytest
from playwright.sync_api import sync_playwright

from decision_ledger.config import Config
from tests.console.browsing import Tabs
from tests.support.api import Api
from tests.support.processes import Installation
from tests.support.provider import Provider
from tests.support.service import running

# No test uses the browser's own toolbar or a spare process, and on one core they would take most of the time.
_UNUSED = "InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess"
LEAN = ["--disable-gpu", "--disable-software-rasterizer", f"--disable-features={_UNUSED},RenderDocument,PaintHolding"]

_tenants = count()


@pytest.fixture(scope="module")
def chromium():
    """By module, because Playwright holds this thread's event loop, which other modules' async tests need."""
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if found is None:
        (pytest.fail if os.environ.get("LEDGER_TEST_REQUIRE_BROWSER") else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=LEAN)


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    home, provider = tmp_path_factory.mktemp("console"), Provider()
    with Installation(home, None, provider.adapters, webhooks={"allow_networks": ["127.0.0.0/8"]}) as installation:
        server = installation.serve()
        # Only the operator can make a tenant, and the command takes a second each time.
        with running(Config(home), lambda: datetime.now(UTC)) as server.operator:
            yield server
        assert "ERROR" not in server.log.read_text()
    provider.close()


@pytest.fixture
def admin(chromium, shared_server):
    return Api(shared_server.http, shared_server.operator.admin(f"tenant-{next(_tenants)}").key)


@pytest.fixture
def tabs(chromium, shared_server):
    with Tabs(chromium, shared_server.url) as opened:
        yield opened
