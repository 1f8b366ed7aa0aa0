from pathlib import Path

from skillway import SkillError


def run(doc_path: str) -> dict:
    path = Path(doc_path).resolve()
    # Callers choose the path, so they get only the Markdown under the working folder.
    if not (path.suffix == ".md" and path.is_relative_to(Path.cwd()) and path.is_file()):
        raise SkillError("NOT_FOUND", f"There is no Markdown document {doc_path}.")
    return {"content": path.read_text(encoding="utf-8-sig")}
