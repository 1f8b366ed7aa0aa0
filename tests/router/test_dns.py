import socket

from skillway_router.config.layers import Layers
from skillway_router.config.live import LiveConfig
from skillway_router.discovery.dns import DnsNames


async def test_each_address_is_an_instance_and_a_failed_lookup_keeps_the_last_ones(tmp_path):
    answers = [["127.0.0.1", "::1"], socket.gaierror("no answer"), ["127.0.0.2"]]

    async def resolve(host):
        assert host == "pods.test"
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    environ = {
        "XDG_CONFIG_HOME": str(tmp_path),
        "SKILLWAY_DISCOVERY__DNS": "pods.test:50",
        "SKILLWAY_DISCOVERY__DNS_INTERVAL": "1ms",
    }
    found = DnsNames(LiveConfig(Layers(None, environ)), resolve).watch()

    assert set(await anext(found)) == set(await anext(found)) == {"127.0.0.1:50", "[::1]:50"}
    assert set(await anext(found)) == {"127.0.0.2:50"}
