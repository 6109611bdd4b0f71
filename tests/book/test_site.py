"""The site in headless Chromium, from disk, with no network.

By default this builds a book of three small chapters. D2LIB_SITE=site checks that site instead.
"""

import os
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import pytest
from playwright.sync_api import sync_playwright

from d2lib.book.building import build_book
from d2lib.book.chapters import book_root

GIVEN = os.environ.get("D2LIB_SITE") and Path(os.environ["D2LIB_SITE"]).resolve()
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

CHAPTER = r"""# Clipping

With $\lVert g \rVert > \theta$, as [the next chapter](09_descent.ipynb) and
[the guide](../docs/guide.md#perplexity) say:

$$
\begin{aligned} g &\leftarrow \frac{\theta}{\lVert g \rVert} g \\ a &< b \end{aligned}
$$
"""
CODE = """
import d2lib as d2l
d2l.show_source(d2l.grad_clipping)
display(d2l.animate_trace_2d(d2l.bowl, [(-5, -2), (-2, 1), (0, 0)]))
d2l.draw_diagram({"g": (0, 0, "$g$"), "clip": (1, 0, "clip")}, [("g", "clip")]);
"""
SOLUTION = "<details><summary>Solution</summary>\n\n```python\nx = 1\n```\n\n</details>"


def build_small_book(notebook, root):
    notebook(CHAPTER, CODE, SOLUTION, path=root / "chapters/01_clipping.ipynb")
    notebook("# Descent\n\n$x$", "1 / 0", path=root / "chapters/09_descent.ipynb")
    notebook("# End\n\n$y$", path=root / "chapters/10_end.ipynb")
    (root / "docs").mkdir()
    guide = "# Guide\n\n## Perplexity\n\n[a](../chapters/01_clipping.ipynb), [b](../Makefile)\n"
    (root / "docs/guide.md").write_text(guide)
    source, lines = (root / "chapters/01_clipping.ipynb").read_bytes(), []
    for _ in range(2):
        build_book(["1"], root / "site", seconds=120, report=lines.append, root=root)
    assert lines[1:] == ["writing the site", "01_clipping: unchanged"]
    assert (root / "chapters/01_clipping.ipynb").read_bytes() == source
    assert (root / "site/notebooks/01_clipping.ipynb").read_bytes() == source
    page = (root / "site/chapters/01_clipping.html").read_text("utf-8")
    assert '<span class="nf">grad_clipping</span>' in page  # show_source, highlighted
    assert "without outputs" in (root / "site/chapters/09_descent.html").read_text("utf-8")
    return root / "site"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.ids, self.links, self.files = set(), set(), set()
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.ids.add(attributes.get("id"))
        if address := attributes.get("href") or attributes.get("src"):
            (self.links if tag == "a" else self.files).add(address)


def broken_links(site):
    """Links that lead nowhere, and scripts, styles or pictures that are not in the site."""
    pages = {path: Page(path) for path in site.rglob("*.html")}
    for path, page in pages.items():
        for address in page.links | page.files:
            url, anchor = urldefrag(urljoin(path.as_uri(), address))
            target = Path(unquote(urlsplit(url).path))
            if not url.startswith("file:"):
                good = address.startswith("data:") or address not in page.files
            else:
                good = target.is_file() and target.is_relative_to(site)
                good = good and (not anchor or unquote(anchor) in pages[target].ids)
            if not good:
                yield f"{path.relative_to(site)}: {address}"


def count(tab, selector):
    return tab.locator(selector).count()


def look_at(tab, path):
    """Open a page on a phone's screen: its maths and pictures are drawn, and it fits."""
    tab.goto(path.as_uri())
    if count(tab, ".math"):
        tab.evaluate("MathJax.startup.promise")
    assert count(tab, ".math:not(:has(mjx-container svg))") == 0, path
    errors = "[...document.querySelectorAll('[data-mjx-error]')].map(e => e.dataset.mjxError)"
    assert tab.evaluate(errors) == [], path
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)"), path
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth"), path


def check_chapter(tab):
    assert count(tab, ".cell_output img") and count(tab, "a[download]") == 1, tab.url
    assert count(tab, ".cell_input button.copybtn") and count(tab, "a.next-page"), tab.url
    assert count(tab, ".cell_input a.api[href*='api/']"), tab.url
    solution = tab.locator("details:has(> summary:text-is('Solution'))").first
    assert not solution.locator("pre").first.is_visible(), tab.url
    solution.locator("summary").click()
    assert solution.locator("pre").first.is_visible(), tab.url


def check_themes_and_widths(tab):
    for width in 800, 1160, 1330, 1920:
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth"), width
    brightness = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] / 255"
    for scheme, level in ("dark", 0), ("light", 1):
        tab.emulate_media(color_scheme=scheme)
        assert tab.evaluate(brightness) == pytest.approx(level, abs=0.2)


def check_search(tab, site):
    tab.goto((site / "index.html").as_uri())
    tab.fill("input.sidebar-search", "clipping")
    tab.keyboard.press("Enter")
    excerpt = tab.locator("ul.search li:has(a[href*='chapters/']) p.context").first
    assert "clip" in excerpt.inner_text().lower()  # the search goes by the stem
    tab.locator("ul.search a[href$='#d2lib.grad_clipping']").first.click()
    tab.wait_for_url("**/api/optimizers.html*")
    assert count(tab, "dl.function .math") and count(tab, "dl.function p code:has-text('theta')")


def check_glossary(tab, site):
    """A search for each term finds the chapter that the glossary names for it."""
    glossary = (book_root() / "docs/glossary.md").read_text("utf-8")
    rows = re.findall(r"(?m)^\| ([^|(]+).*\]\(\.\./chapters/(\w+)\.ipynb", glossary)
    assert len(rows) > 80
    tab.goto((site / "search.html").as_uri())
    find = "term => Search._performSearch(...Search._parseQuery(term)).map(hit => hit[0])"
    missed = [term for term, stem in rows if f"chapters/{stem}" not in tab.evaluate(find, term)]
    assert missed == []


def check_printing(tab):
    """On paper there is only the chapter, and no line of code is cut off."""
    tab.set_viewport_size({"width": 680, "height": 960})
    tab.emulate_media(media="print")
    assert (
        count(
            tab,
            ":is(.skip-to-content, .sidebar-drawer, p.download, button.copybtn, footer):visible",
        )
        == 0
    )
    cut = "[...document.querySelectorAll('pre')].filter(e => e.scrollWidth > e.clientWidth).length"
    assert tab.evaluate(cut) == 0
    tab.emulate_media(media="screen")


def check_movie(tab):
    film = tab.locator(".d2lib-movie label > div").first
    state = "film => film.getAnimations()[0].playState"
    assert film.evaluate(state) == "running"
    tab.get_by_label("Pause").first.check()
    assert film.evaluate(state) == "paused"


@pytest.mark.skipif(not (CHROMIUM or GIVEN or os.environ.get("CI")), reason="needs Chromium")
def test_the_site_works_from_disk(notebook, tmp_path):
    assert CHROMIUM, "Install Chromium."
    site = GIVEN or build_small_book(notebook, tmp_path)
    assert list(broken_links(site)) == []
    chapters = sorted(site.glob("chapters/*.html"))
    others = [*site.glob("docs/*.html"), site / "index.html", site / "api/index.html"]
    others += site.glob("projects/*.html")
    if GIVEN:
        others += [p for p in site.glob("api/*.html") if 'class="math' in p.read_text("utf-8")]

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        context = browser.new_context(offline=True, viewport={"width": 390, "height": 800})
        tab, trouble = context.new_page(), []
        tab.route("http*://**", lambda route: route.abort())
        tab.on("requestfailed", lambda request: trouble.append(request.url))
        tab.on("pageerror", lambda error: trouble.append(f"{tab.url}: {error}"))
        formulas = movies = 0
        for path in others:
            look_at(tab, path)
        for path in chapters if GIVEN else chapters[:1]:
            look_at(tab, path)
            check_chapter(tab)
            formulas += count(tab, "mjx-container svg")
            if count(tab, ".d2lib-movie"):
                check_movie(tab)
                movies += 1
        assert formulas >= 2 and movies
        check_themes_and_widths(tab)
        check_printing(tab)
        check_search(tab, site)
        if GIVEN:
            check_glossary(tab, site)
        assert trouble == []
