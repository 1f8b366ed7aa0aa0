import pytest

from languages.examples import EXAMPLES, build


@pytest.fixture(scope="session")
def go(tmp_path_factory):
    return build("go", tmp_path_factory.mktemp("go"))


@pytest.fixture(scope="session")
def java(tmp_path_factory):
    return build("java", tmp_path_factory.mktemp("java"))


@pytest.fixture(scope="session")
def typescript(tmp_path_factory):
    return build("typescript", tmp_path_factory.mktemp("typescript"))


@pytest.fixture(scope="module", params=EXAMPLES)
def example(request):
    return request.getfixturevalue(request.param)
