apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: skillway-router
  labels:
    app.kubernetes.io/name: skillway
    app.kubernetes.io/component: router
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
