# Two routers and the built-in services. Copy this, and name your own image and routes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: skillway
resources: [../../base]
components: [../../components/built-ins]
images:
  - name: skillway
    newName: skillway
configMapGenerator:
  - name: skillway-router
    behavior: replace
    files: [skillway.yaml]
