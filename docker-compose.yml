# The three secrets have no defaults. docs/operations.md shows how to put them in .env.
name: armlane

x-armlane: &armlane
  build: .
  restart: unless-stopped
  init: true
  stop_grace_period: 30s
  environment:
    ARMLANE_API_KEY: ${ARMLANE_API_KEY:?put a random key in .env}
    ARMLANE_ADMIN_KEY: ${ARMLANE_ADMIN_KEY:?put a random key in .env}
    ARMLANE_DATABASE_URL: postgresql://armlane@postgres/armlane
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?put a random password in .env}
    ARMLANE_REDIS_URL: redis://redis
  volumes:
    - data:/data
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

services:
  api:
    <<: *armlane
    command: [api]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen("http://127.0.0.1:8000/readyz", timeout=3)
      interval: 10s
      start_period: 2m

  worker:
    <<: *armlane
    command: [worker]
    healthcheck:
      test: [CMD, armlane, worker, --check]
      interval: 30s
      start_period: 1m

  redis:
    image: redis:8.8-alpine
    restart: unless-stopped
    # The worker rebuilds Redis from SQL, and a snapshot would keep erased users on disk.
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  postgres:
    image: postgres:18-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: armlane
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over TCP, because the server that runs during the first set-up listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, armlane]
      interval: 5s
      start_period: 30s

volumes:
  data:
  postgres:
