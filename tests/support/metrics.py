"""Reads a router's `/metrics`."""

import ssl

import httpx
from prometheus_client.parser import text_string_to_metric_families


def get(stage, token=None):
    ca, token = stage.credentials["ca"], stage.credentials["token"] if token is None else token
    return httpx.get(
        f"{'https' if ca else 'http'}://{stage.router.http_address}/metrics",
        headers={"authorization": f"Bearer {token}"} if token else {},
        verify=ssl.create_default_context(cafile=ca) if ca else False,
        trust_env=False,
    )


class Scrape:
    def __init__(self, stage):
        self.text = get(stage).raise_for_status().text
        families = text_string_to_metric_families(self.text)
        self._samples = [sample for family in families for sample in family.samples]

    def by(self, metric, labels, **wanted):
        """The sums that are not zero, by the values of some labels, joined with spaces."""
        sums = {}
        for it in self._samples:
            if it.name == f"skillway_{metric}" and it.value and wanted.items() <= it.labels.items():
                key = " ".join(it.labels[label] for label in labels.split())
                sums[key] = sums.get(key, 0) + it.value
        return sums
