#!/bin/sh
# Run once by InfluxDB's image, after its own set-up. Any viewer can send queries through Grafana,
# so Grafana gets a user that can only read the one bucket.
set -eu
influx v1 dbrp create --db water --rp autogen --default --bucket-id "$DOCKER_INFLUXDB_INIT_BUCKET_ID"
influx v1 auth create --username grafana --password "$INFLUXDB_GRAFANA_PASSWORD" \
    --read-bucket "$DOCKER_INFLUXDB_INIT_BUCKET_ID"
