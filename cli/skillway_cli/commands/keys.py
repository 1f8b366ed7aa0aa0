"""`skillway keys` and `skillway token`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skillway.errors import SetupError
from skillway_cli import output
from skillway_cli.commands import options

if TYPE_CHECKING:
    from skillway_cli.keys.vault import Vault

KeysFolder = Annotated[
    Path | None,
    typer.Option(
        "--keys",
        envvar="SKILLWAY_KEYS",
        help="The folder of keys. By default, ~/.config/skillway/keys.",
    ),
]


def open_vault(folder: Path | None) -> "Vault":
    """By default it is outside the project, so that no commit or image takes it along."""
    from skillway_cli.keys.vault import Vault
    from skillway_router.config.layers import Layers

    return Vault(folder or Layers(None, os.environ).user_file.with_name("keys"))


def keys(
    hosts: Annotated[
        list[str] | None,
        typer.Option("--host", help="Another name that callers use for the router."),
    ] = None,
    renew: Annotated[bool, typer.Option("--renew", help="Issue the certificates again.")] = False,
    new_signing_key: Annotated[
        bool, typer.Option("--new-signing-key", help="Sign with a new key. Old tokens stay good.")
    ] = False,
    new_authority: Annotated[
        bool, typer.Option("--new-authority", help="Trust a new authority beside the old one.")
    ] = False,
    drop_old_authority: Annotated[
        bool, typer.Option("--drop-old-authority", help="After --renew, trust only the new one.")
    ] = False,
    namespace: options.Namespace = None,
    config: options.ConfigFile = None,
    folder: KeysFolder = None,
) -> None:
    """Make a mesh's certificates, and the key that signs its tokens. What exists is kept."""
    from skillway_cli.keys.vault import Changes
    from skillway_cli.kubernetes.names import router_hosts

    in_cluster = router_hosts(options.namespace(namespace, config))
    vault = open_vault(folder)
    wishes = Changes(renew, new_signing_key, new_authority, drop_old_authority)
    made = vault.prepare([*in_cluster, *(hosts or ())], wishes)
    output.say(f"Wrote {', '.join(made)}." if made else "Everything was there already.")
    output.say(f"Keep {vault.folder} secret. Callers need only its ca.crt, as SKILLWAY_CA.")


def token(
    user: Annotated[str, typer.Argument(help="Who it is for. Services see this as `ctx.user`.")],
    scopes: Annotated[
        list[str] | None,
        typer.Option(
            "--scope", help="call:NAME, call:*, register:NAME, metrics:read, runs:read or admin."
        ),
    ] = None,
    lifetime: Annotated[str, typer.Option(help="Such as 15m or 24h, up to 30d.")] = "1h",
    folder: KeysFolder = None,
    as_json: options.AsJson = False,
) -> None:
    """Sign a token, and print it."""
    from skillway.wire.router_target import MAX_TOKEN_LENGTH
    from skillway_router.access.identity import check_scope, check_user

    try:
        words = " ".join(scopes or ()).replace(",", " ").split()
        user, words = check_user(user), list(map(check_scope, words))
    except ValueError as error:
        raise SetupError(f"No token was signed: {error}.") from None
    if not words:
        raise SetupError("Say what the token is for, as in --scope call:word_count.")
    seconds = options.duration(lifetime, "--lifetime")
    if len(signed := open_vault(folder).sign(user, words, seconds)) > MAX_TOKEN_LENGTH:
        raise SetupError(f"The token is past {MAX_TOKEN_LENGTH:,} characters. Give fewer scopes.")
    if as_json:
        output.print_json({"token": signed, "user": user, "scopes": words, "expires_in": seconds})
    else:
        output.say(signed)
