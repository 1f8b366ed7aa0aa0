"""Writes manifests as YAML in which every text stays text."""

import io
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import SafeRepresenter

Manifest = dict[str, Any]

# Kubernetes reads YAML 1.1, where bare `no`, `on` and `1_0` are not text.
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z/][\w./-]*", re.ASCII)


class File(str):
    """The output of `dump`, to be shown as a block inside another document."""


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> ScalarNode:
        style = "|" if isinstance(text, File) else None if _PLAIN.fullmatch(text) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Representer.add_representer(str, _Representer.represent_text)
_Representer.add_representer(File, _Representer.represent_text)


def dump(*documents: Manifest) -> File:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = _Representer
    yaml.default_flow_style = yaml.allow_unicode = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 2**30
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump_all(documents, text)
    return File(text.getvalue())
