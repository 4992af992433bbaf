# docker compose up                                                     the example, at http://127.0.0.1:8000
# docker compose run --rm trainer train /data/FILE --name NAME          train on a file in ./data
# docker compose up --scale service=3                                   more replicas
name: densor

x-hardened: &hardened
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  trainer:
    <<: *hardened
    build: .
    command: [demo, --no-serve]
    network_mode: none
    healthcheck:
      disable: true
    volumes:
      - models:/models
      - graphs:/cache
      - ./data:/data:ro  # The folder is in the repository, or Docker would create it for root.

  service:
    <<: *hardened
    build: .
    # Only nginx can reach it, and nginx is published on loopback. A domain name needs keys.
    command: [serve, --host, 0.0.0.0, --private-network]
    environment:
      DENSOR_API_KEYS: ${DENSOR_API_KEYS:-}
      DENSOR_DEFAULT_MODEL: ${DENSOR_DEFAULT_MODEL:-penguins}
      DENSOR_WORKERS: ${DENSOR_WORKERS:-}
      DENSOR_REDIS_URL: redis://redis:6379
      DENSOR_HISTORY_URL: redis://history:6379
      DENSOR_HISTORY_KEY: ${DENSOR_HISTORY_KEY:-}
    volumes:
      - models:/models:ro
      - graphs:/cache
      - state:/state  # The key that history is hashed with, unless one is set.
    networks: [front, cache]
    depends_on:
      trainer:
        condition: service_completed_successfully
      redis:
        condition: service_started
      history:
        condition: service_started
    restart: unless-stopped
    stop_grace_period: 65s

  redis:
    <<: *hardened
    image: redis:8-alpine
    user: redis
    command: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    mem_limit: 384m
    networks: [cache]
    restart: unless-stopped

  history:
    <<: *hardened
    image: redis:8-alpine
    user: redis
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    volumes:
      - history:/data
    networks: [cache]
    restart: unless-stopped

  nginx:
    image: nginx:1.28-alpine
    ports: ["127.0.0.1:${DENSOR_PORT:-8000}:8000"]
    volumes:
      - ./deploy/site.conf:/etc/nginx/conf.d/default.conf:ro
      - ./deploy/replicas.conf:/etc/nginx/conf.d/replicas.conf:ro
    networks: [front]
    depends_on:
      service:
        condition: service_healthy
    restart: unless-stopped

networks:
  front:
  cache:
    internal: true

volumes:
  models:
  graphs:
  state:
  history:
