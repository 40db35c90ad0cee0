"""The manual's Python runs, its links lead somewhere, and it quotes messages that exist.

A page's Python blocks run in order as one program, in a folder that holds `model.onnx`. Put
`<!-- not run: REASON -->` on the line before a block that cannot run there.
"""

import ast
import re
import sys
import textwrap
from urllib.parse import unquote

import pytest

from tests.shipping.support import convolution
from tests.support import wheels

ROOT = wheels.ROOT
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("uort_*/README.md")])

_FENCE = re.compile(
    r"^(?P<excuse> *<!-- not run: \S.*-->\n)?(?P<fence> *```+)(?P<language>\w*)\n"
    r"(?P<code>(?s:.*?))^(?P=fence)$",
    re.MULTILINE,
)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda p: p.relative_to(ROOT).as_posix())


def text(page):
    return page.read_text(encoding="utf-8")


def python_blocks(page):
    return [block for block in _FENCE.finditer(text(page)) if block["language"] in ("python", "py")]


def program(page):
    """The blocks that can run, each on the line that it has in the page."""
    source = ""
    for block in python_blocks(page):
        if not block["excuse"]:
            line = text(page).count("\n", 0, block.start("code"))
            source += "\n" * (line - source.count("\n")) + textwrap.dedent(block["code"])
    return source


def headings(page):
    return re.findall(r"^#+ (.+)", _FENCE.sub("", text(page)), re.MULTILINE)


def anchors(page):
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings(page)}


@pytest.mark.parametrize("page", [page for page in PAGES if program(page)], ids=lambda p: p.stem)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "model.onnx").write_bytes(convolution())
    (tmp_path / "example.py").write_text(program(page), encoding="utf-8")
    wheels.call(sys.executable, "example.py", cwd=tmp_path)


@each_page
def test_every_example_is_valid_python(page):
    for block in python_blocks(page):
        ast.parse(textwrap.dedent(block["code"]), page.name)


@each_page
def test_relative_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "code", _FENCE.sub("", text(page)))
    broken = []
    for link in re.findall(r"""(?:\]\(|(?:src|srcset|href)=")([^)"\s]+)""", prose):
        if not re.match(r"\w+:", link):
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(link)
    assert broken == []


@each_page
def test_no_install_command_looks_uort_up_on_an_index(page):
    commands = re.findall(r"pip install [^`&\n]*", text(page))
    by_name = [line for line in commands if re.search(r"""[ "']uort-[\w\[\]-]+(?!\S* @)""", line)]
    assert [line for line in by_name if "--no-index" not in line] == []


@pytest.fixture(scope="module")
def strings():
    """Every piece of text in the source."""
    files = (file for file in ROOT.glob("uort_*/src/**/*.py") if "runtime" not in file.parts[-5:])
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    return "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))


def test_troubleshooting_quotes_real_messages(strings):
    ours = text(ROOT / "docs" / "troubleshooting.md").partition("## Warnings at import")[2]
    messages = re.findall(r"^### (.+)", ours, re.MULTILINE)
    varying = r"\b(?!UORT|NVIDIA|CPU|GPU|ONNX)[A-Z]{3,}\b"
    parts = {part.strip() for message in messages for part in re.split(varying, message)}
    assert len(parts) > 20
    assert [part for part in parts if part not in strings] == []


def test_troubleshooting_has_every_code_of_the_doctor():
    source = "".join(map(text, ROOT.glob("uort_*/src/*/_doctor/*.py")))
    source += "".join(map(text, ROOT.glob("uort_*/src/*/diagnosis.py")))
    codes = set(re.findall(r'(?:code=|_error\(\s*|"code": )"([\w-]+)"', source))
    assert len(codes) > 15
    page = text(ROOT / "docs" / "troubleshooting.md")
    assert [code for code in codes if f"`{code}`" not in page] == []


def test_the_readme_lists_every_page():
    readme = text(ROOT / "README.md")
    pages = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"]({page})" not in readme] == []
