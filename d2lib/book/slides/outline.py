"""Choose what a chapter's slides show, and leave the rest of its prose for the speaker's notes.

A slide shows formulas, figures, lists, tables and key code. Of the prose, it shows the sentences
that define a term, lead into one of those parts, or say what that part means.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, takewhile

from nbformat import NotebookNode

from d2lib.book.chapters import is_stub
from d2lib.book.handouts import FOLDED
from d2lib.book.links import relinked

LINES = 18  # about what fits on a slide; the page shrinks one that has more
CODE_LINES, SHORT_CODE, OUTPUT_LINES = 22, 9, 14
# A paragraph, or a whole piece of code, a formula or a folded part, whatever blank lines it holds.
BLOCK = re.compile(r"(?s)(?:<details.*?</details>|```.*?```|\$\$.*?\$\$|[^\n]|\n(?!\n))+")
# A full stop inside a formula, code, a link or an abbreviation ends no sentence.
INSIDE = r"\$.*?\$|`.*?`|\[.*?\]|\b(?:et al|e\.g|i\.e|vs|[A-Z])\. "
SENTENCE = re.compile(rf"(?s)(?:{INSIDE}|.)+?(?:[.?!][*\")]*(?:\s+|$)|$)")
# Such a sentence makes no sense without the one before it.
LOOKS_BACK = re.compile(
    r"(?i)(then|so|but|and|both|each|such|that)\b|(\S+\s+){0,5}(it|its|this|these|they|them|those)\b"
)
TERM = re.compile(r"\*\*[^*]*[^*:]\*\*")
KINDS = {"heading": r"#{1,4} ", "folded": "<details", "formula": r"\$\$", "code": "```"}
KINDS |= {"table": r"\|", "list": r"[-*] |\d+\. ", "figure": r"!\[|<img"}
NEEDS_WORDS = "formula", "figure", "table"


@dataclass
class Piece:
    kind: str  # one of KINDS, "prose", "output", or "note" for code that is not shown
    text: str = ""  # Markdown
    output: NotebookNode | None = None
    is_joined: bool = False  # it belongs on the slide of the piece before it

    @property
    def lines(self) -> float:
        rows = self.text.count("\n")
        if self.kind in ("code", "output"):
            return 0.7 * rows + 1
        if self.kind == "formula":
            return 2.5 + 1.3 * self.text.count("\\\\")
        sizes = {"figure": 11, "folded": 1, "note": 0, "table": 1.2 * rows + 1}
        return sizes.get(self.kind, len(self.text) / 90 + 1 + 0.4 * rows * (self.kind == "list"))


@dataclass
class Slide:
    heading: str
    shown: list[Piece] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def outline(notebook: NotebookNode, solutions: bool) -> list[Slide]:
    sections: list[tuple[str, list[Piece]]] = [("", [])]
    for piece in _pieces(notebook, solutions):
        if piece.kind == "heading":
            sections.append((piece.text, []))
        else:
            sections[-1][1].append(piece)
    slides, is_task = [], False
    for heading, pieces in sections:
        is_task = heading == "## Exercises" or (is_task and heading.startswith("###"))
        is_whole = is_task or any(piece.kind == "folded" for piece in pieces)
        is_title = heading.startswith("# ") and not is_whole
        slides += _fill(heading, _title(pieces) if is_title else _shorten(pieces, is_whole))
    return slides


def _pieces(notebook: NotebookNode, solutions: bool) -> Iterator[Piece]:
    for cell in notebook.cells:
        if cell.cell_type == "code":
            yield from _code_and_outputs(cell)
            continue
        text = relinked(cell.source, lambda address: None)
        text = text if solutions else re.sub(FOLDED.format("solution|answer"), "", text)
        text = re.sub(r"(?m)^(#{1,4} .*)\n(?=.)(?=(?:[^`]|`(?!``))*\Z)", r"\1\n\n", text)
        for block in filter(None, (block.strip("\n") for block in BLOCK.findall(text))):
            kind = next((kind for kind in KINDS if re.match(KINDS[kind], block)), "prose")
            if kind == "code":
                block = re.sub(r"(?m)^(import|from \S+ import) .*\n+", "", block)
            yield Piece(kind, block, is_joined=kind == "formula")


def _fenced(code: str) -> str:
    return f"````python\n{code}\n````"


def _code_and_outputs(cell: NotebookNode) -> Iterator[Piece]:
    # A stub's output says only "not attempted".
    outputs = [] if is_stub(cell.source) else list(map(_output, cell.outputs))
    # What a cell prints goes below its figure, which has the sentence that introduces them both.
    outputs.sort(key=lambda output: output.kind != "figure")
    code: list[str] = []
    if "hide-input" not in cell.metadata.get("tags", ()):
        code = _key_code(cell.source, [output.kind for output in outputs])
        yield Piece("note", _fenced(cell.source))
    yield from (Piece("code", _fenced(part)) for part in code)
    for i, output in enumerate(outputs):
        if output.kind == "code":  # from `show_source`
            lines = output.text.splitlines()[1:-1]
            yield from (Piece("code", _fenced(part)) for part in _cut_up("\n".join(lines)))
        else:
            is_short = not code or code[-1].count("\n") < SHORT_CODE
            output.is_joined = output.kind == "output" and (i > 0 or (bool(code) and is_short))
            yield output


def _output(output: NotebookNode) -> Piece:
    data = output.get("data", {})
    if any(kind.startswith(("image/", "text/html")) for kind in data):
        return Piece("figure", output=output)
    if markdown := data.get("text/markdown"):
        return Piece("code" if markdown.startswith("```") else "table", markdown)
    lines = (output.get("text") or data.get("text/plain", "")).rstrip().split("\n")
    if len(lines) > OUTPUT_LINES:
        lines[OUTPUT_LINES // 2 : -OUTPUT_LINES // 2] = ["..."]
    return Piece("output", "\n".join(lines))


def _key_code(source: str, output_kinds: Sequence[str]) -> list[str]:
    """A cell's functions and classes, or a short cell that prints. No imports, and no tests."""
    try:
        nodes = ast.parse(source).body
    except SyntaxError:  # it has one of IPython's commands
        return []
    lines = source.split("\n")

    def text_of(node: ast.stmt) -> str:
        first = min([node.lineno, *(d.lineno for d in getattr(node, "decorator_list", ()))])
        return "\n".join(lines[first - 1 : node.end_lineno])

    is_plot = "figure" in output_kinds
    definitions = [text_of(n) for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)]
    definitions = [text for text in definitions if not (is_plot and re.search("plt|axes", text))]
    others = [text_of(n) for n in nodes if not isinstance(n, ast.Import | ast.ImportFrom)]
    others = [text for text in others if not re.match(r"(np\.testing\.)?assert", text)]
    if output_kinds == ["output"] and others and "\n".join(others).count("\n") < SHORT_CODE:
        return ["\n".join(others)]
    return [part for text in definitions for part in _cut_up(text)]


def _cut_up(code: str) -> list[str]:
    """Long code in parts that each fit a slide, cut at blank lines."""
    parts: list[str] = []
    for paragraph in re.split(r"\n{2,}", code):
        if parts and (parts[-1] + paragraph).count("\n") < CODE_LINES:
            parts[-1] += f"\n\n{paragraph}"
        else:
            parts.append(paragraph)
    return parts


def _title(pieces: list[Piece]) -> list[Piece]:
    """The first slide has the opening paragraph. The cell that sets things up is a note."""
    first = next((i for i, piece in enumerate(pieces) if piece.kind == "prose"), -1)
    return [
        piece if i == first or piece.kind in (*NEEDS_WORDS, "list") else Piece("note", piece.text)
        for i, piece in enumerate(pieces)
        if piece.kind not in ("code", "output")
    ]


def _shorten(pieces: list[Piece], is_whole: bool) -> list[Piece]:
    """The pieces of a section, in which each paragraph is a note and the sentences to show."""
    shown: list[Piece] = []
    lead_in: tuple[Piece, Piece] | None = None  # a sentence, and the piece that it must stand above
    is_alone = sum(piece.kind != "note" for piece in pieces) == 1
    for i, piece in enumerate(pieces):
        if lead_in and piece is lead_in[1]:
            shown.append(lead_in[0])
            piece.is_joined = True
        if piece.kind != "prose":
            shown.append(piece)
            continue
        before = next((p.kind for p in reversed(pieces[:i]) if p.kind != "note"), "")
        rest = (p for p in pieces[i + 1 :] if p.kind != "note")
        following = list(takewhile(lambda p: p.kind != "prose", rest))
        goes_on = before in (*NEEDS_WORDS, "output") or piece.text[0].islower()
        if is_whole or is_alone:
            shown.append(Piece("prose", piece.text, is_joined=goes_on))
            continue
        sentences = [sentence.strip() for sentence in SENTENCE.findall(piece.text)]
        is_open = not re.search(r"[.?!][*\")]*$", piece.text)
        # Past the code that draws a figure, to the figure itself.
        target = next((p for p in following if p.kind in (*NEEDS_WORDS, "list")), None)
        target = target or (following[0] if following and is_open else None)
        has_code = bool(following) and following[0].kind in ("code", "output")
        is_first_shown = goes_on or not before or has_code or all(p.kind == "prose" for p in pieces)
        runs = _runs(sentences, is_first_shown, target is not None)
        if target and goes_on and len(runs) == 1:  # a slide may have to end inside the paragraph
            runs = [runs[0][:1], runs[0][1:]] if runs[0][1:] else runs
        parts = [Piece("prose", " ".join(run)) for run in runs]
        if parts and is_first_shown:
            parts[0].is_joined = goes_on
        lead_in = (parts.pop(), target) if target else None
        shown += [*parts[:1], Piece("note", piece.text), *parts[1:]]
        if has_code and parts and not parts[-1].is_joined and following[0] is not target:
            following[0].is_joined = True
    return shown


def _runs(sentences: list[str], first: bool, last: bool) -> list[list[str]]:
    """The stretches of a paragraph to show: its definitions, and perhaps its start and its end."""
    chosen = [bool(TERM.search(sentence)) for sentence in sentences]
    if first:  # a very short opening only announces the next sentence
        for i in range(min(1 + (len(sentences[0]) < 45), len(sentences))):
            chosen[i] = True
    chosen[-1] |= last
    for i in reversed(range(1, len(sentences))):
        chosen[i - 1] |= chosen[i] and bool(LOOKS_BACK.match(sentences[i]))
    runs = groupby(zip(chosen, sentences), key=lambda pair: pair[0])
    return [[sentence for _, sentence in run] for is_chosen, run in runs if is_chosen]


def _fill(heading: str, pieces: list[Piece]) -> list[Slide]:
    """A section's slides. Pieces that are joined stay together, and the heading is repeated."""
    groups: list[Slide] = []
    waiting: list[str] = []  # notes go with what is shown next, and the last ones with the last
    for piece in pieces:
        if piece.kind == "note":
            waiting.append(piece.text)
            continue
        if not groups or not (piece.is_joined or piece.kind == "folded"):
            groups.append(Slide(heading))
        groups[-1].shown.append(piece)
        groups[-1].notes += waiting
        waiting = []
    slides: list[Slide] = []
    for group in groups:
        if slides and sum(piece.lines for piece in slides[-1].shown + group.shown) <= LINES:
            slides[-1].shown += group.shown
            slides[-1].notes += group.notes
        else:
            group.heading = re.sub("^#+", "##", heading) if slides else heading
            slides.append(group)
    if slides:
        slides[-1].notes += waiting
    return slides
