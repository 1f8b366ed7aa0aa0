"""Makes a service of a skill's folder."""

from dataclasses import replace
from pathlib import Path

from skillway.config.fields import object_schema
from skillway.config.place import Place
from skillway.contract import DEFAULT_MAX_CONCURRENCY, Contract, check_name
from skillway.declared import DeclaredService
from skillway.folders import command, layout
from skillway.folders.main_file import check_fit, import_run
from skillway.folders.manifest import Manifest, read_manifest
from skillway.folders.program import check_program
from skillway.service import DEFAULT_THREADS, is_async


def load_folder(folder: Path, *, runs_here: bool = True) -> DeclaredService:
    """Raises `SetupError`. Unless it `runs_here`, its command need not be on this machine."""
    folder = folder.absolute()
    manifest, top = read_manifest(layout.find_manifest(folder))
    contract = _contract(manifest, top)
    if manifest.command:
        if layout.has_main(folder):
            raise (top / "command").fault(
                f"the folder has a {layout.MAIN} too, and only one can be the skill. "
                f"Remove `command` to have its `run` called, or else rename {layout.MAIN}"
            )
        if runs_here:
            check_program(manifest.command, folder, top / "command")
        run = command.Command(manifest.command, folder).run
        return DeclaredService(run, contract, None, command.STEPS)
    if not layout.has_main(folder):
        stray = layout.stray_main(folder)
        fix = f"Move {stray} to {folder / layout.MAIN}" if stray else "Add one of them"
        raise top.fault(f"it has no `command`, and there is no {layout.MAIN} beside it. {fix}")
    function = import_run(folder / layout.MAIN)
    context_parameter = check_fit(function, contract.input_schema, top / "inputs")
    if is_async(function) and manifest.max_concurrency is None:
        contract = replace(contract, max_concurrency=DEFAULT_MAX_CONCURRENCY)
    return DeclaredService(function, contract, context_parameter, {})


def _contract(manifest: Manifest, top: Place) -> Contract:
    try:
        name = manifest.name or check_name(top.file.parent.resolve().name)
    except ValueError as error:
        raise top.fault(f"it needs a `name`, since the folder's will not do: {error}") from None
    return Contract(
        name=name,
        version=manifest.version,
        description=manifest.description.strip(),
        tags=tuple(manifest.tags),
        input_schema=manifest.input_schema(top),
        output_schema=object_schema(manifest.outputs, top / "outputs"),
        effects=manifest.effects,
        timeout=manifest.timeout,
        # A command's call is a process, which weighs no less than a plain `def`'s thread.
        max_concurrency=manifest.max_concurrency or DEFAULT_THREADS,
    )
