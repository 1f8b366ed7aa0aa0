import pytest

from support.provider import Provider


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(autouse=True)
def forget_requests(provider):
    provider.requests.clear()
