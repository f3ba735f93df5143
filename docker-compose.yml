# docker compose up --build --scale worker=3
# The first start makes an API key: docker compose exec api cut -d: -f2 /home/egm/keys
name: egm

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-egm: &egm
  <<: *hardened
  build: .
  init: true
  tmpfs: [/tmp]
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    <<: *hardened
    # After a power cut, Redis 7 and 8 can replay half a transaction from their log. Valkey 9.1 does not.
    image: valkey/valkey:9.1-alpine
    user: valkey
    command: [valkey-server, --appendonly, "yes", --appendfsync, always, --save, "", --maxmemory, "${EGM_REDIS_MEMORY:-2gb}", --maxmemory-policy, noeviction]
    volumes: ["redis-data:/data"]
    networks: [store]
    healthcheck:
      test: [CMD-SHELL, "valkey-cli ping | grep -q PONG"]
      interval: 2s
      timeout: 3s
      retries: 30

  api:
    <<: *egm
    command: [api, --host, 0.0.0.0, --port, "8000"]
    environment:
      EGM_REDIS_URL: redis://redis:6379/0
      EGM_API_KEY_FILE: /home/egm/keys
      EGM_API_KEYS: ${EGM_API_KEYS:-}
      EGM_OPERATORS: ${EGM_OPERATORS:-}
      EGM_QUOTAS: ${EGM_QUOTAS:-}
      EGM_MAX_QUEUED_JOBS: ${EGM_MAX_QUEUED_JOBS:-}
      EGM_MAX_QUEUED_MEMBERS: ${EGM_MAX_QUEUED_MEMBERS:-}
      EGM_MAX_RUNNING_FITS: ${EGM_MAX_RUNNING_FITS:-}
      EGM_MAX_KEY_BYTES: ${EGM_MAX_KEY_BYTES:-}
      EGM_MAX_STORE_BYTES: ${EGM_MAX_STORE_BYTES:-}
      EGM_MAX_BODY_BYTES: ${EGM_MAX_BODY_BYTES:-}
      EGM_MAX_PARSE_SECONDS: ${EGM_MAX_PARSE_SECONDS:-}
      EGM_MAX_FIT_SECONDS: ${EGM_MAX_FIT_SECONDS:-}
      EGM_API_MEMORY_BYTES: ${EGM_API_MEMORY_BYTES:-}
      TMPDIR: /home/egm  # Large bodies wait in files, and /tmp is memory here.
      EGM_WEBHOOK_HOSTS: ${EGM_WEBHOOK_HOSTS:-}
      EGM_WEBHOOK_SECRET: ${EGM_WEBHOOK_SECRET:-}
    volumes: ["api-keys:/home/egm"]
    ports: ["127.0.0.1:${EGM_PORT:-8000}:8000"]
    networks: [default, store]
    stop_grace_period: 15s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/healthz', timeout=3)"]
      interval: 10s
      timeout: 5s
      start_period: 20s

  worker:
    <<: *egm
    command: [worker]
    environment:
      EGM_REDIS_URL: redis://redis:6379/0
      EGM_WORKERS: ${EGM_WORKERS:-2}
      EGM_LEASE_SECONDS: ${EGM_LEASE_SECONDS:-}
      EGM_FIT_MEMORY_BYTES: ${EGM_FIT_MEMORY_BYTES:-}
      EGM_DRAIN_SECONDS: ${EGM_DRAIN_SECONDS:-}
      EGM_RETENTION_SECONDS: ${EGM_RETENTION_SECONDS:-}
    networks: [store]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, egm, worker, --check]
      interval: 30s
      timeout: 15s
      start_period: 30s

networks:
  store:
    internal: true

volumes:
  redis-data:
  api-keys:
