from pathlib import Path

import pytest

from skillway import MeshError, testing


def test_only_large_inputs_are_refused():
    with testing.mesh(Path(__file__).with_name("skillway.yaml")) as mesh:
        assert mesh.call("word_count", {"text": "one two"}) == {"words": 2}
        with pytest.raises(MeshError, match="at most 1000 bytes"):
            mesh.call("word_count", {"text": "word " * 1000})
