# Grafana fills these four in from its environment. Give it a user that can only read.
apiVersion: 1
datasources:
  - name: streamproc
    uid: streamproc
    type: influxdb
    access: proxy
    url: $INFLUXDB_URL
    user: $INFLUXDB_USER
    secureJsonData:
      password: $INFLUXDB_PASSWORD
    jsonData:
      version: InfluxQL
      dbName: $INFLUXDB_DATABASE
      httpMode: POST
      timeInterval: 10s
