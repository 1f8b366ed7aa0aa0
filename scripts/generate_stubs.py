"""Generates the Python stubs from `protos/`, or with `--check` fails if they are stale."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = Path("skillway/v1")
COMMITTED = ROOT / "sdk" / PACKAGE


def generate(into: Path) -> Path:
    protos = sorted(str(PACKAGE / file.name) for file in (ROOT / "protos" / PACKAGE).iterdir())
    outputs = [f"--{kind}_out={into}" for kind in ("python", "grpc_python", "mypy", "mypy_grpc")]
    plugins = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    subprocess.run(
        [sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, *protos],
        cwd=ROOT / "protos",
        env={**os.environ, "PATH": plugins},
        check=True,
        capture_output=True,
    )
    for file in (into / PACKAGE).glob("*_grpc.pyi"):
        if "Servicer(" not in file.read_text():  # That proto declares no service.
            file.unlink()
            file.with_suffix(".py").unlink()
    (into / PACKAGE / "__init__.py").write_text(
        '"""Generated from `protos/` by `make protos`."""\n'
    )
    return into / PACKAGE


def contents(folder: Path) -> set[tuple[str, bytes]]:
    return {(file.name, file.read_bytes()) for file in folder.iterdir() if file.is_file()}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            fresh = generate(Path(scratch))
        except subprocess.CalledProcessError as error:
            sys.exit(error.stderr.decode())
        if "--check" not in sys.argv:
            shutil.rmtree(COMMITTED)
            shutil.copytree(fresh, COMMITTED)
        elif stale := sorted({name for name, _ in contents(fresh) ^ contents(COMMITTED)}):
            sys.exit(f"Stale stubs: {', '.join(stale)}. Run `make protos`.")


if __name__ == "__main__":
    main()
