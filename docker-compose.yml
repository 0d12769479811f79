# Copy .env.example to .env, fill it in, and run: docker compose up -d
# More workers: --scale worker=3. A local model: --profile ollama. See docs/operations/deployment.md.
name: chital

x-chital: &chital
  build: .
  restart: unless-stopped
  env_file:
    - {path: .env, required: false}
  environment:
    # These outrank .env, which may also serve a plain install.
    CHITAL_HOME: /data
    CHITAL_HOST: 0.0.0.0
    CHITAL_PORT: "2026"
    CHITAL_SANDBOX: ${CHITAL_SANDBOX:-docker}
    CHITAL_DATABASE_URL: postgresql://chital@postgres/chital
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?Put one in .env, such as the output of openssl rand -hex 24}
    DOCKER_HOST: unix:///var/run/docker.sock
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    postgres: {condition: service_healthy}
  logging: &logging
    driver: local # which rotates

services:
  bot:
    <<: *chital
    command: [chital, run, --no-worker]
    volumes:
      - data:/data
    ports:
      - 127.0.0.1:${CHITAL_PORT:-2026}:2026

  worker:
    <<: *chital
    command: [chital, worker]
    volumes:
      - data:/data
      # For the sandbox. Whoever can use this socket has as much power as root on this machine.
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    group_add:
      - ${DOCKER_GID:?Put the output of stat -c %g /var/run/docker.sock in .env, or 0 with Docker Desktop}

  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: chital
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # By TCP: while it makes the database, a passing server answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=chital]
      interval: 3s
      start_period: 60s
    logging: *logging

  ollama:
    profiles: [ollama]
    image: ollama/ollama
    restart: unless-stopped
    environment:
      OLLAMA_CONTEXT_LENGTH: ${CHITAL_CONTEXT_WINDOW:-32768}
    volumes:
      - ollama:/root/.ollama
    healthcheck:
      test: [CMD, ollama, list]
    logging: *logging

volumes:
  data:
  postgres:
  ollama:
