import re

from scripts.generate_docs import DOCS, pages


def test_generated_pages_are_current():
    outdated = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert not outdated, "run .venv/bin/python scripts/generate_docs.py"


def test_links_between_pages_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for target in re.findall(r"]\((?!https?:|mailto:|#)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
