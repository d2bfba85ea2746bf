# First `./provision.py init HOST`, which writes .env and secrets/. Then `docker compose up --detach`.
name: streamproc

x-lasting: &lasting
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local  # rotates, where the default driver fills the disk

x-streamproc: &streamproc
  <<: *lasting
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  depends_on: [mosquitto]

services:
  mosquitto:
    <<: *lasting
    image: eclipse-mosquitto:2.0.22
    user: "1883:1883"
    cap_drop: [ALL]
    stop_grace_period: 2m  # it saves its queues as it stops
    ports: ["8883:8883"]
    volumes:
      - ./mosquitto:/mosquitto/config:ro
      - ./secrets/mosquitto:/mosquitto/secrets:ro
      - mosquitto:/mosquitto/data

  streamproc:
    <<: *streamproc
    stop_grace_period: 1m
    environment:
      STREAMPROC_MQTT__PASSWORD: ${MQTT_SERVICE_PASSWORD:?run provision.py init}
      STREAMPROC_INFLUXDB__TOKEN: ${INFLUXDB_TOKEN:?run provision.py init}
      STREAMPROC_CONSOLE__PASSWORD: ${CONSOLE_PASSWORD:?run provision.py init}
      STREAMPROC_ALARMS__WEBHOOK: ${ALARM_WEBHOOK:-}
    ports: ["127.0.0.1:8050:8050"]
    volumes:
      - ./streamproc.toml:/etc/streamproc/streamproc.toml:ro
      - ./models:/etc/streamproc/models:ro
      - ./secrets/ca.crt:/etc/streamproc/ca.crt:ro
      - streamproc:/var/lib/streamproc
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8050/healthz')"]
      start_period: 2m

  influxdb:
    <<: *lasting
    image: influxdb:2.7.12
    environment:
      DOCKER_INFLUXDB_INIT_MODE: setup
      DOCKER_INFLUXDB_INIT_ORG: streamproc
      DOCKER_INFLUXDB_INIT_BUCKET: water
      DOCKER_INFLUXDB_INIT_USERNAME: admin
      DOCKER_INFLUXDB_INIT_PASSWORD: ${INFLUXDB_ADMIN_PASSWORD:?run provision.py init}
      DOCKER_INFLUXDB_INIT_ADMIN_TOKEN: ${INFLUXDB_TOKEN:?run provision.py init}
      INFLUXDB_GRAFANA_PASSWORD: ${INFLUXDB_GRAFANA_PASSWORD:?run provision.py init}
      INFLUXD_REPORTING_DISABLED: "true"
    volumes:
      - ./influxdb:/docker-entrypoint-initdb.d:ro
      - influxdb:/var/lib/influxdb2
      - influxdb-config:/etc/influxdb2

  grafana:
    <<: *lasting
    image: grafana/grafana:12.4.10
    cap_drop: [ALL]
    depends_on: [influxdb]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?run provision.py init}
      GF_SECURITY_SECRET_KEY: ${GRAFANA_SECRET_KEY:?run provision.py init}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamproc/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
      INFLUXDB_URL: http://influxdb:8086
      INFLUXDB_DATABASE: water
      INFLUXDB_USER: grafana
      INFLUXDB_PASSWORD: ${INFLUXDB_GRAFANA_PASSWORD:?run provision.py init}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/provisioning/alerting:/etc/grafana/provisioning/alerting:ro
      - ../grafana/dashboards:/etc/grafana/dashboards/streamproc:ro
      - grafana:/var/lib/grafana

  simulator:
    <<: *streamproc
    profiles: [simulator]
    restart: "no"  # a second run would send another past for the same stations
    depends_on:
      streamproc:
        condition: service_healthy
    command:
      - simulate
      - /etc/streamproc/simulator.toml
      - --broker=mqtts://streamproc.simulator@mosquitto:8883
      - --ca-file=/etc/streamproc/ca.crt
      - --history=150d
      - --lockstep
    environment:
      STREAMPROC_BROKER_PASSWORD: ${MQTT_SIMULATOR_PASSWORD:?run provision.py init}
    volumes:
      - ./simulator.toml:/etc/streamproc/simulator.toml:ro
      - ./secrets/ca.crt:/etc/streamproc/ca.crt:ro

volumes:
  mosquitto:
  streamproc:
  influxdb:
  influxdb-config:
  grafana:
