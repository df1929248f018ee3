import shutil

import numpy as np
import pandas as pd
import pytest

import priorly as pr

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
NAME = "<img src=x onerror=alert(1)>"
LEVEL = "</td><script>document.title='run'</script> $\\frac{$ {{7*7}}"


@pytest.mark.skipif(BROWSER is None, reason="there is no chromium on PATH")
def test_the_page_in_a_browser_wide_and_narrow(tmp_path, rng):
    from playwright.sync_api import sync_playwright

    table = pd.DataFrame({NAME: rng.normal(size=90), "f": ["!", LEVEL] * 45})
    table["y"] = table[NAME] + rng.normal(size=90)
    pr.Regression(f"y ~ `{NAME}` + f", random_state=0).fit(table).report(
        path := tmp_path / "r.html"
    )
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=BROWSER).new_page()
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(path.as_uri())
        assert [event for event in events if not event.startswith("data:")] == [path.as_uri()]
        assert NAME in page.inner_text("h1")
        assert f"f[{LEVEL}]" in page.inner_text("main")
        assert page.locator("script, [onerror]").count() == 0
        assert page.locator("h2").all_inner_texts() == [
            "Effects", "Estimates", "Predictive checks", "Calibration", "Priors",
        ]  # fmt: skip
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth > 0).length") == 6
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_verdict_says_what_is_wrong(tmp_path, rng):
    table = {"y": np.exp(2 * rng.normal(size=300))}
    pr.Regression("y ~ 1", random_state=0).fit(table).report(tmp_path / "r.html")
    assert "there are concerns about the model" in (tmp_path / "r.html").read_text()
    with pytest.warns(pr.CheckWarning):
        fit = pr.Regression("y ~ 1", inference="nuts", max_iter=5, random_state=0).fit(table)
    fit.report(tmp_path / "r.html")
    assert "Do not rely" in (tmp_path / "r.html").read_text()
