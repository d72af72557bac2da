import re

from playwright.sync_api import expect

from tests.console.browsing import PHONE, Tabs, click, overflows
from tests.support.processes import Installation


def test_the_demos_link_opens_a_console_with_something_on_every_page(tmp_path, chromium):
    with Installation(tmp_path / "home") as ledger:
        server = ledger.serve(command="demo")
        with Tabs(chromium, server.url) as tabs:
            page = tabs.new(color_scheme="dark")
            page.set_viewport_size(PHONE)
            page.goto(server.said(r"(http\S+/sign-in/\S+)"))
            expect(page.locator(".volume .automated")).to_have_count(14)
            for section in page.get_by_role("navigation", name="Sections").get_by_role("link").all_inner_texts()[1:]:
                click(page, section, "link")
                expect(page.locator(".sample")).to_contain_text("Sample data")
                assert (page.locator(".empty").count(), overflows(page)) == (0, False), section

            with page.expect_response(re.compile("/live/queue")):
                page.goto("/queue")
            page.route("**/live/**", lambda route: route.fulfill(status=204))  # once it is cut off, it stays away
            assert server.stop() == 0
    # An open queue that held the shutdown up would have been cancelled, with an error.
    assert "ERROR" not in server.log.read_text()
