from tests.support.workflows import one_decision

MARKUP = "<img src=x onerror='document.title=1'><script>document.title=2</script></span>&amp;{{7*7}}"


def test_markup_in_a_subject_report_stays_text(admin, chromium, tmp_path):
    admin.publish(one_decision(question=MARKUP) | {"keepInputDays": 1})
    admin.appeal(admin.start({MARKUP: [MARKUP]}, subject=MARKUP, reference=MARKUP), note=MARKUP)
    report = admin.request("POST", "/subject-reports", json={"subject": MARKUP, "format": "html"})
    (file := tmp_path / "report.html").write_bytes(report.content)
    with chromium.new_page() as page:
        page.goto(file.as_uri())
        assert (page.title(), page.locator("img, script").count()) == ("Decisions about you", 0)
        assert page.inner_text("main").count(MARKUP) == 6
