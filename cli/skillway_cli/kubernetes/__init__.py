"""Builds manifests, for `skillway k8s` and for the `k8s/` folder alike."""
