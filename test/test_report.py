"""report.html in a real browser."""

import shutil

import pytest
from recordings import record

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


def test_the_report_fits_a_laptop_and_a_phone_and_loads_nothing(gmc, short, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    assert gmc("map", record(tmp_path / ("a_long_name_" * 8), short), "-o", tmp_path / "out") is None
    address, asked = (tmp_path / "out/report.html").as_uri(), []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM).new_page(offline=True)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
        for width, is_side_by_side in ((1366, True), (360, False)):
            page.set_viewport_size({"width": width, "height": 768})
            before, after = (one.bounding_box() for one in page.get_by_alt_text("Map and path").all())
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert (before["y"] == after["y"]) == is_side_by_side and before["width"] > 300
    assert asked == [address]
