"""The environment that a child process gets."""

import os
import re
from collections.abc import Iterable

# Where things are, how text looks, and how to get out. Anything else must be listed under `env`.
_BASIC_VARIABLE = re.compile(
    r"PATH|HOME|TMPDIR|PYTHONPATH|PYTHONHOME|VIRTUAL_ENV|(DY)?LD_LIBRARY_PATH"
    r"|LANG|LANGUAGE|LC_\w+|TZ|TERM|NO_COLOR"
    r"|(?i:(http|https|all|no)_proxy)"
    r"|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"
)


def minimal_environment(listed: Iterable[str]) -> dict[str, str]:
    kept = {k: v for k, v in os.environ.items() if k in listed or _BASIC_VARIABLE.fullmatch(k)}
    return {**kept, "PYTHONUNBUFFERED": "1"}
