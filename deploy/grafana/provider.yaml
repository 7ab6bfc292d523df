apiVersion: 1
providers:
  - name: lexgan
    options:
      path: /etc/grafana/dashboards
