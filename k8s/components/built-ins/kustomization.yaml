# word_count, text_splitter and text_stats, from Skillway's own image.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [services.yaml]
