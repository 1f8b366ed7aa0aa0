# For a first try: one router on SQLite, and the built-in services. Calls fail while it restarts.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: skillway
resources: [../../base, volume.yaml]
components: [../../components/built-ins]
patches:
  - path: single-router.yaml
  - patch: |
      {$patch: delete, apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: skillway-router}}
  - patch: |
      {$patch: delete, apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: skillway-router}}
