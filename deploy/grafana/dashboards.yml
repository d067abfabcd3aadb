apiVersion: 1
providers:
  - name: raftbus
    type: file
    options: {path: /etc/grafana/dashboards}
