# Only the head pod is scraped, because /metrics on its Serve proxy covers every replica.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: lexgan
spec:
  selector:
    matchLabels: {app.kubernetes.io/part-of: lexgan, app.kubernetes.io/component: head}
  podMetricsEndpoints:
    - port: serve
      path: /metrics
      interval: 15s
      authorization:
        credentials: {name: lexgan, key: LEXGAN_METRICS_TOKEN}
