apiVersion: 1
providers:
  - name: rubricstream
    folder: rubricstream
    type: file
    options: { path: /etc/grafana/dashboards }
