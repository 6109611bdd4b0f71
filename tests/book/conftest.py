import nbformat
import pytest


@pytest.fixture(scope="session")
def notebook():
    """notebook("# Title", "x = 1", path=...): cells that start with # or < are Markdown."""

    def make(*sources, path=None):
        v4 = nbformat.v4
        cells = [(v4.new_markdown_cell if s[0] in "#<" else v4.new_code_cell)(s) for s in sources]
        made = v4.new_notebook(cells=cells)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            nbformat.write(made, path)
        return made

    return make
