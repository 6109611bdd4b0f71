"""A chapter as slides, in one HTML file that needs no network."""

import html
import re
from pathlib import Path

import nbformat
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from d2lib.book.building import WORK, Report, run_chapter
from d2lib.book.cache import OutputCache
from d2lib.book.chapters import (
    chapter_paths,
    companions,
    course_root,
    project_paths,
    select_chapters,
    title_of,
)
from d2lib.book.notebooks import read_notebook
from d2lib.book.pages import mathjax_file
from d2lib.book.slides.outline import Piece, outline
from d2lib.data.files import atomic_write
from d2lib.exercises import OWN_FILE
from d2lib.runtime.errors import InputError, positive_number

START = '<!doctype html><meta charset="utf-8"><meta name="generator" content="d2lib slides">'
FOLD = re.compile(r"(?s)<details[^>]*>\s*<summary[^>]*>(.*?)</summary>(.*)</details>")


def export_slides(
    chapter: str, out: Path | None, *, solutions: bool, seconds: float, report: Report
) -> Path:
    """Run `chapter`, unless `d2lib build` has its outputs, and write its slides to `out`."""
    path, root = Path(chapter), course_root()
    if not path.is_file():
        path = select_chapters([chapter], chapter_paths(root) + project_paths(root))[0]
    out = out or Path(f"{path.stem}.html")
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"Cannot write {out}. Name a file in a folder that exists.")
    if out.exists() and not out.read_bytes().startswith(START.encode()):
        raise InputError(f"{out} was not written by d2lib slides. Name another file with --out.")
    notebook, folder = read_notebook(path), path.resolve().parent
    files = companions(folder) if folder.name == "chapters" else {}
    if (folder / OWN_FILE).is_file():
        files[OWN_FILE] = folder / OWN_FILE
    cache = OutputCache(WORK / "outputs", files=files.values())
    run_chapter(
        path.stem, notebook, cache, positive_number("The time limit", seconds), report, files
    )
    with atomic_write(out) as file:
        file.write(slides_page(notebook, folder, solutions).encode())
    return out


def slides_page(notebook: NotebookNode, folder: Path, solutions: bool) -> str:
    exporter = HTMLExporter(template_name="basic", exclude_input=True, exclude_output_prompt=True)
    renderer = IPythonRenderer(
        escape=False, embed_images=True, exclude_anchor_links=True, path=str(folder)
    )
    markdown = MarkdownWithMath(renderer=renderer).render

    def show(piece: Piece) -> str:
        if piece.output:
            cell = nbformat.v4.new_code_cell(outputs=[piece.output])
            return exporter.from_notebook_node(nbformat.v4.new_notebook(cells=[cell]))[0]
        if piece.kind == "output":
            return f"<pre class='printed'>{html.escape(piece.text)}</pre>"
        if folded := FOLD.fullmatch(piece.text):  # nbconvert would close it before its content
            return f"<details><summary>{folded[1]}</summary>{markdown(folded[2])}</details>"
        return markdown(piece.text)

    sections = [
        f"<section><div class='slide'>{markdown(slide.heading)}{''.join(map(show, slide.shown))}"
        f"</div><aside>{''.join(map(markdown, slide.notes))}</aside></section>"
        for slide in outline(notebook, solutions)
    ]
    theme = Path(__file__).parent
    style = (theme / "slides.css").read_text("utf-8") + HtmlFormatter().get_style_defs(".highlight")
    scripts = theme / "slides.js", mathjax_file()
    return "\n".join(
        [
            START,
            f"<title>{html.escape(title_of(notebook))}</title><style>{style}</style>",
            *sections,
            *(f"<script>{script.read_text('utf-8')}</script>" for script in scripts),
        ]
    )
