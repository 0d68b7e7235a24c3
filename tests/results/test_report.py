"""The report, in a real browser."""

import base64
import shutil
from xml.etree import ElementTree

import pytest
from awkward_plan import ARMS, TARGET, awkward_plan
from playwright.sync_api import sync_playwright

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium or Chrome")
def test_names_stay_text_and_nothing_is_fetched(tmp_path):
    plan, path, requests = awkward_plan(), tmp_path / "plan.html", []
    plan.report(path)
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=BROWSER).new_page(viewport={"width": 420, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        text, title = page.inner_text("body"), page.title()
        images = page.eval_on_selector_all("img", "all => all.map(x => [x.naturalWidth, x.src])")
        foreign, width = page.locator("script, b, i").count(), page.evaluate("document.documentElement.scrollWidth")
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert (title, foreign, width) == (f"Sample size for {TARGET}", 0, 420)
    assert all(name in text for name in (*ARMS, "<pre><script>", "{{ 7 * 7 }}", "<i>width</i>", f"Seed {plan.seed}"))
    order = [
        f"n = {plan.n:,}",
        "Methods paragraph",
        "Model and priors",
        "Plots",
        "Diagnostics",
        "not protect",
        "versions",
    ]
    assert list(map(text.index, order)) == sorted(map(text.index, order))
    assert len(images) == 4
    assert all(width > 100 for width, _ in images)
    drawn = " ".join(
        " ".join(ElementTree.fromstring(base64.b64decode(src.partition(",")[2])).itertext()) for _, src in images
    )
    assert all(name in drawn for name in (*ARMS, "$\\frac{a$", "効果"))


def test_the_notebook_view_is_escaped():
    html = awkward_plan()._repr_html_()
    assert "<img" not in html
    assert "&lt;img" in html
