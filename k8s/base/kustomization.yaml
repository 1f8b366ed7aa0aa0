# Two routers on PostgreSQL. docs/kubernetes.md lists the Secrets that they need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: skillway
resources: [router.yaml]
