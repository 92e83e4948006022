# Two replicas on one Valkey. Run "sh setup.sh" first; docs/operations.md has the rest.
x-replica: &replica
  build: ../..
  command: serve
  user: "${RUN_AS:?run setup.sh first}"
  read_only: true
  restart: unless-stopped
  depends_on: [valkey]
  environment:
    GAVEL_POLICY: /etc/gavel/policies
    GAVEL_ACCESS: /etc/gavel/private/access.json
    GAVEL_TLS_CERT: /etc/gavel/private/tls.crt
    GAVEL_TLS_KEY: /etc/gavel/private/tls.key
    GAVEL_STATE: redis://:${VALKEY_PASSWORD:?run setup.sh first}@valkey:6379
    GAVEL_LISTEN: ":9470"
    GAVEL_HTTP: ":9472"
  # Folders, since a file that is mounted by itself does not follow a rename.
  volumes:
    - ./policies:/etc/gavel/policies:ro
    - ./private:/etc/gavel/private:ro

services:
  gavel-1:
    <<: *replica
    ports: ["127.0.0.1:9470:9470", "127.0.0.1:9472:9472"]
  gavel-2:
    <<: *replica
    ports: ["127.0.0.1:9480:9470", "127.0.0.1:9482:9472"]
  valkey:
    image: valkey/valkey:9
    command: valkey-server --appendonly yes --appendfsync always --maxmemory-policy noeviction --requirepass ${VALKEY_PASSWORD}
    restart: unless-stopped
    volumes: [valkey:/data]

volumes:
  valkey:
