apiVersion: 1
providers:
  - name: Foreview
    type: file
    options: {path: /etc/grafana/dashboards}
