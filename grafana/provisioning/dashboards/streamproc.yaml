apiVersion: 1
providers:
  - name: streamproc
    folder: streamproc
    type: file
    options:
      path: /etc/grafana/dashboards/streamproc
