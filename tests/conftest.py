import contextlib
import os

import pytest
from hypothesis import HealthCheck, settings

from support.stage import Stage

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def stage(tmp_path):
    with contextlib.closing(Stage(tmp_path)) as stage:
        yield stage


@pytest.fixture(scope="module")
def shared_stage(tmp_path_factory):
    """For a module whose tests leave the mesh as they found it."""
    with contextlib.closing(Stage(tmp_path_factory.mktemp("stage"))) as stage:
        yield stage


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("SKILLWAY_TESTS_FORBID_SKIPS"):
        report.outcome = "failed"
    return report
