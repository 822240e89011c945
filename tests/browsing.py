"""Reading a lone copy of a report in Chromium, offline, at the widths of a laptop and of a phone."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

SCREENS = [(1280, 800), (390, 844)]
_OUT_OF_VIEW = """width => [...document.querySelectorAll("td, th, figure img, p, pre, figcaption, .verdict")]
    .filter(one => one.getBoundingClientRect().right > width + 1
        || one.scrollWidth > one.clientWidth + 1 && one.clientWidth)
    .map(one => one.outerHTML.slice(0, 100))"""


def assert_readable(study, folder):
    if not (browser := shutil.which("chromium")):
        pytest.skip("it needs `chromium` on the PATH")
    copy = shutil.copyfile(study / "results/report.html", folder / "lone.html")
    with sync_playwright() as driver:
        options = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        context = driver.chromium.launch(executable_path=browser, args=options).new_context(offline=True)
        for width, height in SCREENS:
            (page := context.new_page()).set_viewport_size({"width": width, "height": height})
            page.goto(copy.as_uri())
            _check_layout(page, width, height)
        _check_downloads(page, study)


def _check_layout(page, width, height):
    first_screen = [page.locator(".model .verdict").first, *page.locator("#answer img").all()[: width > 1000]]
    assert all((box := one.bounding_box())["y"] + box["height"] <= height for one in first_screen)
    page.evaluate("document.querySelectorAll('details:not(nav *)').forEach(one => one.open = true)")
    assert page.evaluate(_OUT_OF_VIEW, width) == []
    page.locator("#settings").scroll_into_view_if_needed()
    assert 0 <= page.locator("nav").bounding_box()["y"] < 50
    page.click("nav summary")
    page.click("nav a[href='#examples']")
    assert 0 <= page.locator("#examples").bounding_box()["y"] < height
    (picture := page.locator("figure img").first).click()
    assert page.locator("dialog img").bounding_box()["width"] > picture.bounding_box()["width"]
    page.keyboard.press("Escape")
    (term := page.locator("figure .term").first).focus()
    assert len(term.evaluate("one => getComputedStyle(one, '::after').content")) > 20


def _check_downloads(page, study):
    assert page.locator("figure a[download]").count() == 2 * page.locator("figure").count()
    assert page.locator("p a[download]").count() == page.locator("table").count()
    for links, folder in (
        ("figure a[download$=csv]", "figures"),
        ("p a[download]", "tables"),
        ("a[download$=pdf]", ""),
    ):
        with page.expect_download() as started:
            page.locator(links).last.click()
        content, name = started.value.path().read_bytes(), started.value.suggested_filename
        assert content == (study / "results" / folder / name).read_bytes() if folder else content.startswith(b"%PDF")
