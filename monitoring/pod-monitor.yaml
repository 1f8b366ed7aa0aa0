# For the Prometheus Operator. Each router has its own figures, so it scrapes pods and not the Service.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: skillway-router
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: skillway, app.kubernetes.io/component: router}
  podMetricsEndpoints:
    - port: https
      scheme: https
      authorization:
        credentials: {name: skillway-metrics, key: token}
      tlsConfig:
        serverName: skillway-router
        ca:
          secret: {name: skillway-front-tls, key: ca.crt}
