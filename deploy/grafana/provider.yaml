apiVersion: 1
providers:
  - name: shardplan
    type: file
    options:
      path: /etc/grafana/dashboards
