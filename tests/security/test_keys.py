"""`skillway keys` and `skillway token`."""

import json
import stat

import pytest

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
