"""`read_pdf`, `code_search` and `kb_search`."""

import os
import sys
import time
import zlib

import pytest

from skillway import SkillError, testing
from skillway.errors import Blame
from skillway_skills.bounds.isolation import isolated
from skillway_skills.code_search import code_search
from skillway_skills.kb_search import kb_search
from skillway_skills.read_pdf import read_pdf
from skillway_skills.search.folder import Folder
from skillway_skills.search.index import Index
from support.pdfs import pdf
from support.stage import failure


class Shelf:
    def __init__(self, root):
        self.root = root

    def put(self, name, content):
        (file := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)

    def call(self, skill, settings=None, **input):
        return testing.run(skill, input, settings={"root": self.root, **(settings or {})}).output

    def refusal(self, *args, **options):
        error = failure(self.call, *args, **options)
        assert error.blame is Blame.CALLER, error
        return error

    def grep(self, query, **input):
        matches = self.call(code_search, query=query, **input)["matches"]
        return ["{path}:{line}:{text}".format(**match) for match in matches]


@pytest.fixture
def shelf(tmp_path):
    (tmp_path / "root").mkdir()
    return Shelf(tmp_path / "root")


def test_a_pdf_is_read_by_page_ranges(shelf):
    shelf.put("a.pdf", pdf("one\n水泵", "two", "", "four", "five"))

    assert shelf.call(read_pdf, path="a.pdf", pages="5-, 1,3-4") == {
        "pages": [
            {"page": 1, "text": "one\n水泵"},
            {"page": 3, "text": ""},
            {"page": 4, "text": "four"},
            {"page": 5, "text": "five"},
        ],
        "page_count": 5,
        "truncated": False,
    }
    assert "ends at 5" in shelf.refusal(read_pdf, path="a.pdf", pages="1,6").message
    for pages in ("0", "3-2", "", "first"):
        assert "Count from 1" in shelf.refusal(read_pdf, path="a.pdf", pages=pages).message


@pytest.mark.parametrize(
    ("size", "texts", "truncated"),
    [(6, ["one", "two"], False), (5, ["one"], True), (2, ["on"], True)],
)
def test_a_long_pdf_is_cut_between_pages_if_it_can_be(shelf, size, texts, truncated):
    shelf.put("a.pdf", pdf("one", "two"))

    output = shelf.call(read_pdf, {"max_size": size}, path="a.pdf")

    assert ([page["text"] for page in output["pages"]], output["truncated"]) == (texts, truncated)


BAD_PDFS = {
    "EMPTY": b"",
    "CORRUPT": pdf("one")[:60],
    "ENCRYPTED": pdf("one", locked=True),
    "NO_TEXT": pdf(zlib.compress(b"0 0 99 99 re f")),
    "TOO_LARGE": pdf("one" * 1000),
}


@pytest.mark.parametrize("reason", [*BAD_PDFS, "NOT_FOUND"])
def test_a_bad_pdf_is_named_with_its_cause(shelf, reason):
    if reason in BAD_PDFS:
        shelf.put("a.pdf", BAD_PDFS[reason])

    error = shelf.refusal(read_pdf, {"max_file_size": 5000}, path="a.pdf")

    assert error.reason == reason
    assert "'a.pdf'" in error.message


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")
def test_a_pdf_that_expands_hugely_is_refused(shelf):
    packer = zlib.compressobj()
    start, more = (packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    shelf.put("a.pdf", pdf(start + more * 900))

    assert shelf.refusal(read_pdf, path="a.pdf").reason == "TOO_LARGE"


def test_a_parser_that_hangs_is_stopped():
    with pytest.raises(SkillError, match=r"Reading it did not finish in 0\.1 s"):
        isolated(time.sleep, 1000, subject="it", seconds=0.1)


def test_nothing_outside_the_root_or_hidden_is_read(shelf, tmp_path):
    (tmp_path / "outside.md").write_text("secret")
    (shelf.root / "link.md").symlink_to(tmp_path / "outside.md")
    for name in (".env", ".git/a.md", "node_modules/a.md"):
        shelf.put(name, "secret")

    assert shelf.grep("secret") == []
    assert shelf.call(kb_search, query="secret")["results"] == []
    assert shelf.refusal(code_search, query="secret", path="..").reason == "PERMISSION_DENIED"
    assert shelf.refusal(read_pdf, path="link.md").reason == "PERMISSION_DENIED"


def test_code_is_searched_by_line(shelf):
    shelf.put("a.py", "\ufeffdef pump(x):\r\n\r\n    pump(x); pump(y)  # 水泵\r\n")
    shelf.put("src/b.js", b"// \xe9\nPump(x)")
    shelf.put("c.bin", b"\0pump(x)")
    first, third, other = (
        "a.py:1:def pump(x):",
        "a.py:3:    pump(x); pump(y)  # 水泵",
        "src/b.js:2:Pump(x)",
    )

    assert shelf.grep("pump(") == [first, third]
    assert shelf.grep("水泵") == [third]
    assert shelf.grep(r"^def \w+.*:$", regex=True) == [first]
    assert shelf.grep(r"^$", regex=True) == ["a.py:2:"]
    assert shelf.grep(r":\s+pump", regex=True) == []
    assert shelf.grep("pump", ignore_case=True, path="src") == [other]
    for glob in ("*.js", "b.*", "src/**/*.js"):
        assert shelf.grep("pump", ignore_case=True, glob=glob) == [other]


def test_a_search_says_what_it_left_out(shelf):
    shelf.put("a.js", "x" * 1000 + "pump" + "x" * 1000 + "\npump")
    shelf.put("0.log", "pump" * 1000)

    output = shelf.call(code_search, {"max_file_size": 3000}, query="pump", max_matches=1)

    assert output["matches"][0]["text"] == f"…{'x' * 100}pump{'x' * 296}…"
    assert output["truncated"]
    assert "'0.log' has 4,000 bytes" in output["skipped"][0]
    assert shelf.call(code_search, {"timeout": 1e-9}, query="absent")["truncated"]


def test_a_match_can_bring_the_lines_after_it(shelf):
    shelf.put("a.py", f"def pump():\n\n    {'x' * 400}\npump()\nend\n")

    assert shelf.grep("pump", lines_after=2) == [
        f"a.py:1:def pump():\n\n    {'x' * 296}…",
        "a.py:4:pump()\nend",
    ]


def test_a_regular_expression_cannot_run_away(shelf):
    shelf.put("a.txt", "a" * 100_000 + "!")

    assert shelf.grep("^(a+)+$", regex=True) == []
    costly = shelf.call(code_search, query=".{999}" * 3, regex=True)
    assert costly["skipped"] == ["'a.txt' is too long for this query. Simplify it."]
    for query in ("(", r"(a)\1", "(a{999}){999}"):
        assert shelf.refusal(code_search, query=query, regex=True).reason == "INVALID_ARGUMENT"


@pytest.fixture
def library(shelf):
    shelf.put(
        "guide.md", "# Oil\nChange it yearly.\n\n## Seals\n```\n# shell\n```\nReplace leaking ones."
    )
    shelf.put("faq.txt", "\n\nHow do I do what I do? It is in the guide.")
    shelf.put("说明.md", "# 电机\n电机过热时请检查风扇。\n\n# 水泵\n水泵漏水时请更换密封圈。")
    return shelf


@pytest.mark.parametrize(
    ("query", "source"),
    [
        ("How do I stop a seal that leaks?", ("guide.md", 4, "Seals")),
        ("ＯＩＬ", ("guide.md", 1, "Oil")),
        ("what is it", ("faq.txt", 3, "")),
        ('NOT "yearly* (path:', ("guide.md", 1, "Oil")),
        ("漏水了怎么办？", ("说明.md", 4, "水泵")),
        ("热", ("说明.md", 1, "电机")),
    ],
)
def test_the_best_passage_comes_first_with_its_source(library, query, source):
    (best,) = library.call(kb_search, query=query, top_k=1)["results"]

    assert (best["path"], best["line"], best["heading"]) == source


def test_a_query_that_matches_nothing_finds_nothing(library):
    for query in ("zebra", "?!"):
        assert library.call(kb_search, query=query) == {"results": [], "skipped": []}


def test_each_passage_of_a_long_text_knows_its_line(shelf):
    lines = [f"Step{number} is done." for number in range(1, 500)]
    shelf.put("steps.txt", "\r\n".join(lines))

    (found,) = shelf.call(kb_search, query="step400")["results"]

    assert found["text"].startswith(lines[found["line"] - 1])
    assert "Step400" in found["text"]
    assert len(found["text"]) <= 1000


def test_a_word_that_wraps_is_found(shelf):
    shelf.put("a.txt", "Lubri-\ncation self-\ntest")

    for query in ("lubrication", "test"):
        assert len(shelf.call(kb_search, query=query)["results"]) == 1


def test_pdfs_are_searched_and_bad_documents_are_reported(shelf):
    shelf.put("manual.PDF", pdf("Contents", "故障E17: 轴\n承磨损"))
    shelf.put("locked.pdf", BAD_PDFS["ENCRYPTED"])
    shelf.put("old.txt", "轴承".encode("gbk"))

    output = shelf.call(kb_search, query="e17 轴承")

    assert [(each["path"], each["page"]) for each in output["results"]] == [("manual.PDF", 2)]
    assert "'locked.pdf' has a password" in output["skipped"][0]
    assert "'old.txt' is not utf-8" in output["skipped"][1]


def test_indexing_goes_on_where_time_ran_out(library):
    index = Index(Folder(root=library.root))

    assert len(index.refresh(iter([True, False, False]).__next__)) == 2
    assert index.refresh(iter([True, True]).__next__) == []
    assert len(index.search("guide 水泵", 9)) == 4
    index.close()


def test_a_mesh_follows_changes_to_the_folder(library):
    entry = {"run": "skillway_skills.kb_search", "settings": {"root": library.root}}
    with testing.mesh(services={"kb_search": entry}) as mesh:

        def sources(query):
            return {each["path"] for each in mesh.call("kb_search", {"query": query})["results"]}

        assert sources("yearly") == {"guide.md"}
        guide = library.root / "guide.md"
        before = guide.stat()
        guide.write_text(guide.read_text().replace("yearly", "weekly"))
        os.utime(guide, ns=(before.st_atime_ns, before.st_mtime_ns))
        library.put("new/note.txt", "Weekly rounds")
        (library.root / "说明.md").unlink()

        assert sources("weekly") == {"guide.md", "new/note.txt"}
        assert sources("yearly 水泵") == set()
