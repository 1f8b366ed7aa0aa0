"""`skillway keys` and `skillway token`."""

import json
import stat

import pytest

from skillway import SetupError
from skillway_cli.keys import certificates
from support.keys import Keys

ECHO = """
from skillway import Context, skill
@skill
def who(ctx: Context): return ctx.user
"""


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def test_from_no_keys_to_a_verified_call(stage):
    folder = stage.folder / "config/skillway/keys"
    assert stage.run("keys").returncode == 0
    stage.write("who.py", ECHO)
    stage.write("skillway.yaml", json.dumps(Keys(folder).config))
    token = stage.run("token", "ann", "--scope", "call:who,admin").stdout
    stage.dev("who.py")
    env = {"SKILLWAY_CA": str(folder / "ca.crt"), "SKILLWAY_ROUTER": stage.router.address}

    assert json.loads(stage.run("call", "who", env=env | {"SKILLWAY_TOKEN": token}).stdout) == {
        "result": "ann"
    }
    assert "UNAUTHENTICATED" in stage.run("call", "who", env=env).stderr
    assert not any(
        stat.S_IMODE(each.stat().st_mode) & 0o077 for each in (folder, *folder.rglob("*"))
    )


def test_keys_replaces_only_what_it_is_asked_to(stage):
    folder = Keys(stage.folder / "keys").folder

    def changed_by(*arguments):
        before = contents(folder)
        assert stage.run("keys", "--keys", folder, *arguments).returncode == 0
        return {name.partition("/")[0] for name, _ in contents(folder).items() - before.items()}

    assert changed_by("--host", "Mesh.Example.com") == {"front"}
    assert changed_by() == set()
    assert changed_by("--renew") == {"front", "router", "service"}
    assert changed_by("--new-signing-key") == {"public", "signing.key"}
    hosts = certificates.hosts_of((folder / "front/tls.crt").read_bytes())
    assert {"mesh.example.com", "skillway-router.skillway.svc", "localhost"} <= set(hosts)


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["keys", "--keys", "."], "holds other files"),
        (["keys", "--host", "https://mesh.test"], "Leave out any scheme"),
        (["token", "ann"], "Say what the token is for"),
        (["token", "ann", "--scope", "call"], "is not a scope"),
        (["token", "", "--scope", "admin"], "a user is one line"),
        (["token", "ann", "--scope", "admin", "--lifetime", "1y"], "--lifetime"),
        (["token", "ann", "--scope", "admin"], "Run `skillway keys`"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(stage, arguments, why):
    stage.write("notes.txt", "mine")

    done = stage.run(*arguments)

    assert (done.returncode, done.stdout) == (1, "")
    assert why in done.stderr
    assert list(contents(stage.folder)) == ["notes.txt"]


def test_an_authority_is_replaced_in_three_steps_that_each_leave_a_working_mesh(tmp_path):
    keys = Keys(tmp_path)
    first = keys.read("ca.crt")

    keys.make(new_authority=True)
    second = keys.read("authority/tls.crt")
    assert keys.read("service/ca.crt") == keys.read("ca.crt") == first + second
    with pytest.raises(SetupError, match="--renew first"):
        keys.make(drop_old_authority=True)
    keys.make(renew=True)
    keys.make(drop_old_authority=True)

    assert keys.read("router/ca.crt") == keys.read("ca.crt") == second


def test_what_can_be_worked_out_again_is(tmp_path):
    keys = Keys(tmp_path)
    before = contents(tmp_path)
    for file in (keys.ca, *tmp_path.glob("public/*")):
        file.unlink()

    keys.make()

    assert contents(tmp_path) == before
