"""Chromium, driven as a person would. Anything that a page complains of, or asks of another host, fails the test."""

from playwright.sync_api import expect

from decision_ledger.api.console.visit import COOKIE
from tests.console.visiting import Visitor

WIDE, PHONE = {"width": 1280, "height": 900}, {"width": 375, "height": 740}

expect.set_options(timeout=30_000)  # only so that a broken test does not hang


class Tabs:
    def __init__(self, browser, url):
        self._browser, self._url = browser, url
        self._contexts, self._complaints = [], []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for context in self._contexts:
            context.close()
        assert self._complaints == []

    def new(self, **options):
        context = self._browser.new_context(base_url=self._url, viewport=WIDE, **options)
        self._contexts.append(context)
        page, complain = context.new_page(), self._complaints.append
        page.on("console", lambda message: message.type in ("error", "warning") and complain(message.text))
        page.on("pageerror", lambda error: complain(str(error)))
        page.on("request", lambda request: request.url.startswith(self._url) or complain(request.url))
        return page

    def open(self, api, path, **options):
        """A page, already signed in."""
        page = self.new(**options)
        page.context.add_cookies([{"name": COOKIE, "value": Visitor.signed_in(api).cookie, "url": self._url}])
        page.goto(path)
        return page


def press(page, key):
    """A key that leads to another page."""
    with page.expect_navigation():
        page.keyboard.press(key)


def click(page, name, role="button"):
    """A button or link that leads to another page."""
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def download(page, name, role="button"):
    with page.expect_download() as started:
        page.get_by_role(role, name=name).click()
    return started.value.path()


def overflows(page):
    return page.evaluate("() => document.documentElement.scrollWidth > innerWidth")
