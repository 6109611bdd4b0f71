"""What the slides show, and how they behave in a browser."""

import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import d2lib
from d2lib.book.chapters import chapter_paths, project_paths
from d2lib.book.notebooks import read_notebook
from d2lib.book.slides.outline import outline

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PARAGRAPH = "A first sentence that is long enough to stand alone. A remark on $z$. We step by"
TALK = [
    "# Clipping\n\nWhy we clip.",
    "import d2lib as d2l",
    "## The rule" + f"\n\n{PARAGRAPH}\n\n$$g = 1$$" * 9,
    "d2l.draw_diagram({'g': (0, 0, 'g')}, []);",
    "## Exercises",
    "### Clip\n\nWrite it.",
    "def clip(params, theta):\n    raise NotImplementedError\n\n\nd2l.check('grad_clipping', clip)",
    "<details><summary>Solution</summary>\n\n```python\nsecret = 1\n```\n\nA secret.\n\n</details>",
    "### On paper\n\nWhy?\n\n<details><summary>Answer</summary>\n\nIt is secret.\n\n</details>",
]


@pytest.fixture
def tab():
    if not (CHROMIUM or os.environ.get("CI")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser.new_context(offline=True).new_page()


def test_slides_fit_the_screen_and_give_no_solution_away(notebook, cli, tab):
    def open_slides(*options):
        assert cli("slides", "talk.ipynb", *options)[:2] == (0, "talk.html\n")
        tab.goto(Path("talk.html").resolve().as_uri())
        tab.evaluate("MathJax.startup.promise")

    notebook(*TALK, path=Path("talk.ipynb"))
    Path("mine.html").write_text("mine")
    assert "not written by d2lib" in cli("slides", "talk.ipynb", "--out", "mine.html")[2]
    open_slides()
    assert "secret" not in "".join(tab.locator("section").all_text_contents())
    shown = tab.inner_text("body")
    assert "We step by" in shown and "remark" not in shown and "import" not in shown
    assert tab.locator(".slide mjx-container").count() == 9 and tab.locator(".slide img").count()
    assert tab.locator("section:has(h2:text-is('The rule'))").count() >= 2
    assert tab.evaluate("sections.every(slide => slide.scrollHeight <= slide.clientHeight)")
    tab.keyboard.press("ArrowRight")
    assert tab.evaluate("scrollY / innerHeight") == 1
    with tab.expect_popup() as popup:
        tab.keyboard.press("n")
    assert "A remark on" in popup.value.inner_text("body")

    open_slides("--solutions")
    assert "secret" not in tab.inner_text("body")
    tab.click("summary:text-is('Solution')")
    assert "secret = 1" in tab.inner_text("body") and "It is secret" not in tab.inner_text("body")


def test_an_animation_leaves_a_still_where_its_style_is_dropped(tab):
    page = d2lib.animate_trace_2d(d2lib.bowl, [(-5, -2), (-2, 1), (0, 0)])._repr_html_()
    opacity = "getComputedStyle(document.images[0]).opacity"
    tab.set_content(page)
    assert tab.evaluate(opacity) == "0" and tab.locator("input").is_visible()
    tab.set_content(re.sub("(?s)<style>.*</style>", "", page))
    assert tab.evaluate(opacity) == "1" and tab.evaluate("document.images[0].naturalWidth") > 100
    assert not tab.inner_text("body").strip()


@pytest.mark.parametrize("path", chapter_paths() + project_paths(), ids=lambda path: path.stem)
def test_no_slide_of_the_book_is_empty_or_parts_a_sentence_from_its_formula(path):
    notebook = read_notebook(path)
    slides = outline(notebook, solutions=False)
    for slide in slides:
        first = slide.shown[0]
        assert first.kind != "formula", slide.heading
        assert not (first.kind == "prose" and first.text[0].islower()), first.text
        code = [piece.text for piece in slide.shown if piece.kind == "code"]
        assert not any(re.match(r"`+python\n(import|from|assert) ", text) for text in code)
        assert not any("Solution</summary>" in p.text or "Answer</" in p.text for p in slide.shown)
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    formulas = re.sub("(?s)<details.*?</details>", "", prose).count("$$")
    shown = [p.text for slide in slides for p in slide.shown if p.kind != "folded"]
    assert "".join(shown).count("$$") == formulas
