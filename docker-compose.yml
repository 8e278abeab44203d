# Foreview, Redis, PostgreSQL, Prometheus and Grafana, on loopback. See docs/deployment.md.
name: foreview

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-after-secrets: &after-secrets
  secrets: {condition: service_completed_successfully}

x-foreview: &foreview
  <<: *confined
  build: {context: ., target: cpu}
  entrypoint: [sh, -c, '. /secrets/env && . /secrets/database && exec foreview "$$@"', sh]
  env_file: [{path: .env, required: false}]
  read_only: true
  tmpfs: [/tmp]

x-replica: &replica
  <<: *foreview
  command: [serve]
  volumes: ["foreview-secrets:/secrets:ro", "./deploy/back-up:/back-up:ro"]
  # Time to finish posts and save audience counts.
  stop_grace_period: 30s
  depends_on:
    redis: {condition: service_started}
    postgres: {condition: service_healthy}
    upgrade: {condition: service_completed_successfully}

services:
  foreview:
    <<: *replica
    ports: ["127.0.0.1:8000:8000"]

  foreview-gpu:
    <<: *replica
    profiles: [gpu]
    build: {context: ., target: gpu}
    ports: ["127.0.0.1:8001:8000"]
    # Prometheus scrapes every address that has this name.
    networks: {default: {aliases: [foreview]}}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  # Earlier versions kept everything in the volume `data`. This copies it into PostgreSQL, once.
  upgrade:
    <<: *foreview
    restart: "no"
    command: [database, copy, /data, --once]
    volumes: ["data:/data", "foreview-secrets:/secrets:ro"]
    depends_on: {postgres: {condition: service_healthy}}

  postgres:
    <<: *confined
    image: postgres:17.6-alpine
    user: postgres
    environment: {POSTGRES_USER: foreview, POSTGRES_PASSWORD_FILE: /secrets/password}
    volumes: ["postgres:/var/lib/postgresql/data", "postgres-secrets:/secrets:ro"]
    # Over TCP, since the server that runs during the first set-up listens only on a socket.
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, foreview], interval: 2s, retries: 30}
    depends_on: *after-secrets

  redis:
    <<: *confined
    image: &redis redis:8.2.2-alpine
    user: redis
    # Head motion can identify a person, so Redis keeps nothing on disk.
    entrypoint: [redis-server, /secrets/redis.conf, --save, "", --appendonly, "no"]
    volumes: ["redis-secrets:/secrets:ro"]
    read_only: true
    depends_on: *after-secrets

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.3.1
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana:/etc/grafana:ro
      - grafana:/var/lib/grafana
      - grafana-secrets:/secrets:ro
    depends_on: *after-secrets

  secrets:
    image: *redis  # any image with a shell will do
    entrypoint: [sh, /make-secrets]
    working_dir: /secrets
    network_mode: none
    volumes:
      - ./deploy/make-secrets:/make-secrets:ro
      - foreview-secrets:/secrets/foreview
      - grafana-secrets:/secrets/grafana
      - postgres-secrets:/secrets/postgres
      - redis-secrets:/secrets/redis

volumes:
  data:
  postgres:
  prometheus:
  grafana:
  foreview-secrets:
  grafana-secrets:
  postgres-secrets:
  redis-secrets:
