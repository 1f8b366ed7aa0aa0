"""read_file, write_file and restore_files, and the confinement that every file skill shares."""

import io
import os
import stat
import struct
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from skillway import MeshError, SkillError, testing
from skillway.errors import Blame, SetupError
from skillway_skills.files.archives import check_archive
from skillway_skills.files.root import Root
from skillway_skills.read_file import read_file
from skillway_skills.restore_files import restore_files
from skillway_skills.write_file import write_file


@pytest.fixture
def root(tmp_path):
    (tmp_path / "outside.txt").write_text("secret")
    (root := tmp_path / "root").mkdir()
    (root / "a.txt").write_text("one\ntwo\nthree\n")
    return root


def call(skill, root, user="", settings=None, **input):
    return testing.run(skill, input, settings={"root": root, **(settings or {})}, user=user).output


def refusal(skill, root, **input):
    with pytest.raises(MeshError) as caught:
        call(skill, root, **input)
    assert caught.value.blame is Blame.CALLER
    assert str(root) not in caught.value.message
    return caught.value


def run_of(root, run_id="run"):
    """The context of one run with several calls. `testing.run` makes a new run each time."""
    return SimpleNamespace(settings=Root(root=root), run_id=run_id, user=None, remaining=30)


def contents(root):
    return {
        str(path): (path.is_file() and path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
        for path in root.rglob("*")
        if ".skillway" not in path.parts
    }


def test_a_file_is_read_by_lines_and_says_when_it_was_cut(root):
    assert call(read_file, root, path="a.txt", first_line=2, last_line=2)["text"] == "two\n"
    first = call(read_file, root, path="a.txt", limit=5)
    rest = call(read_file, root, path=str(root / "a.txt"), offset=first["next_offset"])

    assert first == {"text": "one\nt", "lines": 3, "next_offset": 5}
    assert rest == {"text": "wo\nthree\n", "lines": 3, "next_offset": None}
    assert refusal(read_file, root, path="a.txt", first_line=4).reason == "OUT_OF_RANGE"


def test_the_encoding_is_given_and_not_guessed(root):
    call(write_file, root, path="b.txt", content="café", encoding="utf-16")

    assert "utf-16" in refusal(read_file, root, path="b.txt").message
    assert call(read_file, root, path="b.txt", encoding="utf-16")["text"] == "café"
    for encoding in ("klingon", "hex", "unicode_escape"):
        assert refusal(read_file, root, path="b.txt", encoding=encoding).reason == "INVALID_INPUT"


@pytest.mark.parametrize(
    "path",
    [
        *("../outside.txt", "link", "up/outside.txt", "loop/../link", "{outside}"),
        *(".git/config", "sub/.GIT/config", ".skillway/router.json", ".env", "alias/config"),
    ],
)
def test_nothing_outside_the_root_or_hidden_is_read_or_written(root, path):
    outside = root.parent / "outside.txt"
    for name, target in {"link": outside, "up": "..", "loop": "loop", "alias": ".git"}.items():
        (root / name).symlink_to(target)
    path = path.format(outside=outside)

    assert refusal(read_file, root, path=path).reason == "PERMISSION_DENIED"
    assert refusal(write_file, root, path=path, content="x").reason == "PERMISSION_DENIED"
    assert outside.read_text() == "secret"


@pytest.mark.parametrize(
    ("path", "reason"),
    {
        "missing": "NOT_FOUND",
        ".": "NOT_A_FILE",
        "pipe": "NOT_A_FILE",
        "empty": "EMPTY",
        "a.txt": "TOO_LARGE",
        "binary": "NOT_TEXT",
        "a.txt/b": "FILE_ERROR",
        "a\0": "INVALID_ARGUMENT",
    }.items(),
)
def test_a_bad_file_is_the_callers_error(root, path, reason):
    os.mkfifo(root / "pipe")
    (root / "empty").touch()
    (root / "binary").write_bytes(b"a\0b")

    assert refusal(read_file, root, path=path, settings={"max_file_size": 10}).reason == reason


def test_a_root_must_be_named_and_exist(root):
    for settings in ({}, {"root": root / "missing"}):
        with pytest.raises(SetupError, match="setting 'root'"):
            testing.run(read_file, {"path": "a.txt"}, settings=settings)


def test_a_walk_passes_over_links_pipes_and_hidden_names(root):
    for name in ("sub/b.txt", ".git/config", "sub/.env"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()
    (root / "up").symlink_to("..")
    (root / "link").symlink_to("../outside.txt")
    os.mkfifo(root / "pipe")
    confined = Root(root=root)

    assert list(map(confined.name, confined.walk())) == ["a.txt", "sub/b.txt"]


def test_an_archive_that_expands_hugely_is_refused_even_if_it_lies():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(size := 20_000_000))
    lying = file.getvalue().replace(struct.pack("<I", size), struct.pack("<I", 100))

    with pytest.raises(SkillError, match="would expand"):
        check_archive(file.getvalue(), "It")
    with pytest.raises(SkillError, match="damaged"):
        check_archive(lying, "It")


def test_a_restore_undoes_edits_new_files_deletions_and_modes(root):
    (root / "gone").write_bytes(b"\xff\0")
    (root / "gone").chmod(0o600)
    (root / "tool.sh").write_text("true")
    before, run = contents(root), run_of(root)

    actions = [
        write_file(run, "a.txt", "first"),
        write_file(run, "a.txt", "second"),
        write_file(run, "a.txt", "second"),
        write_file(run, "new/deep/b.txt", ""),
        write_file(run, "new/c.txt", "c"),
        write_file(run, "tool.sh", mode="755"),
        write_file(run, "gone", delete=True),
        write_file(run, "gone/now_a_folder", "x"),
    ]

    assert " ".join(each.action for each in actions) == (
        "changed changed unchanged created created changed deleted created"
    )
    assert os.access(root / "tool.sh", os.X_OK)
    assert len(call(restore_files, root, run_id="run")["restored"]) == 6
    assert contents(root) == before
    assert restore_files(run).restored == []


def test_only_the_runs_user_can_restore_it(root):
    run_id = call(write_file, root, user="ann", path="a.txt", content="new")["run_id"]

    for stranger in ("bob", ""):
        assert refusal(restore_files, root, user=stranger, run_id=run_id).reason == "NOT_FOUND"
    assert call(restore_files, root, user="ann", run_id=run_id) == {"restored": ["a.txt"]}


@pytest.mark.parametrize(
    "meddle",
    [
        lambda file, run: file.write_text("mine"),
        lambda file, run: file.unlink(),
        lambda file, run: file.chmod(0o700),
        lambda file, run: (file.unlink(), file.symlink_to("../outside.txt")),
        lambda file, run: (file.write_text("mine"), write_file(run, "a.txt", "mine, and more")),
    ],
)
def test_a_later_edit_stops_the_whole_restore(root, meddle):
    write_file(run := run_of(root), "a.txt", "edited")
    write_file(run, "b.txt", "new")
    meddle(root / "a.txt", run)
    meddled = contents(root)

    error = refusal(restore_files, root, run_id="run")

    assert (error.reason, "'a.txt'" in error.message) == ("CONFLICT", True)
    assert contents(root) == meddled
    assert restore_files(run, paths=["b.txt"]).restored == ["b.txt"]


def test_runs_on_one_file_are_undone_latest_first(root):
    before = contents(root)
    for name in ("early", "late"):
        write_file(run_of(root, name), "a.txt", name)

    assert refusal(restore_files, root, run_id="early").reason == "CONFLICT"
    for name in ("late", "early"):
        restore_files(run_of(root, name))
    assert contents(root) == before


@pytest.mark.parametrize(
    ("input", "reason"),
    [
        ({"path": "a.txt"}, "INVALID_ARGUMENT"),
        ({"path": "a.txt", "content": "", "delete": True}, "INVALID_ARGUMENT"),
        ({"path": "a.txt", "content": "茶", "encoding": "cp1252"}, "INVALID_ARGUMENT"),
        ({"path": "a.txt", "mode": "4755"}, "INVALID_INPUT"),
        ({"path": "missing", "mode": "644"}, "NOT_FOUND"),
        ({"path": "locked", "content": "x"}, "PERMISSION_DENIED"),
        ({"path": "link", "delete": True}, "NOT_A_FILE"),
        ({"path": ".", "content": "x"}, "NOT_A_FILE"),
        ({"path": "a.txt/b", "content": "x"}, "FILE_ERROR"),
    ],
)
def test_a_bad_write_changes_nothing(root, input, reason):
    (root / "locked").touch(0o444)
    (root / "link").symlink_to("a.txt")
    before = contents(root)

    assert refusal(write_file, root, **input).reason == reason
    assert contents(root) == before


def test_the_users_repository_is_left_alone(root):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", root, *arguments], text=True)

    git("init", "--quiet")
    before = contents(root / ".git")

    call(write_file, root, path="a.txt", content="new")

    assert contents(root / ".git") == before
    assert git("status", "--short", "--untracked-files=all") == "?? a.txt\n"
    assert git("--git-dir", ".skillway/snapshots/store.git", "fsck", "--no-progress") == ""


def test_several_processes_and_threads_share_one_store(root):
    before = contents(root)
    services = {"writer": {"run": write_file, "settings": {"root": root}}}

    with testing.mesh(services=services) as mesh, ThreadPoolExecutor(8) as threads:

        def write(number):
            if number % 2:
                return mesh.call("writer", {"path": f"{number}.txt", "content": "x"})["run_id"]
            return write_file(run_of(root), "a.txt", str(number)).run_id

        run_ids = set(threads.map(write, range(40)))

    assert len(run_ids) == 21
    for run_id in run_ids:
        restore_files(run_of(root, run_id))
    assert contents(root) == before


@pytest.mark.parametrize(
    ("link", "target"),
    [(".skillway", "."), (".skillway/snapshots", "."), (".skillway/snapshots/.gitignore", "new")],
)
def test_a_link_does_not_lead_the_snapshots_out_of_the_root(root, link, target):
    (root / link).parent.mkdir(parents=True, exist_ok=True)
    (root / link).symlink_to(root.parent / target)

    assert refusal(write_file, root, path="a.txt", content="x").reason == "PERMISSION_DENIED"
    assert {each.name for each in root.parent.iterdir()} == {"outside.txt", "root"}


def test_a_hidden_name_is_out_of_reach_when_it_is_a_link(root):
    (root / ".env").symlink_to("a.txt")

    assert refusal(read_file, root, path=".env").reason == "PERMISSION_DENIED"


@pytest.mark.parametrize("obstacle", ["in/a.txt/mine", "in"])
def test_something_in_the_way_of_a_deleted_file_stops_the_whole_restore(root, obstacle):
    write_file(run_of(root, "earlier"), "in/a.txt", "old")
    write_file(run := run_of(root), "in/a.txt", delete=True)
    write_file(run, "a.txt", "edited")
    (root / "in").rmdir()
    (root / obstacle).parent.mkdir(parents=True, exist_ok=True)
    (root / obstacle).write_text("mine")
    meddled = contents(root)

    assert refusal(restore_files, root, run_id="run").reason == "CONFLICT"
    assert contents(root) == meddled


def test_a_file_that_the_run_replaced_with_a_folder_is_restored(root):
    before = contents(root)
    write_file(run := run_of(root), "a.txt", delete=True)
    write_file(run, "a.txt/in/b.txt", "new")

    restore_files(run)

    assert contents(root) == before
