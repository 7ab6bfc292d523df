# The full stack on one machine, with ports published only on loopback. See docs/deploying.md for the commands.
name: lexgan

x-lexgan: &lexgan
  environment:
    LEXGAN_KAFKA_SERVERS: kafka:9092
    LEXGAN_REDIS_URL: redis://redis:6379
    LEXGAN_MODEL_STORE: /var/lib/lexgan/store
    LEXGAN_API_TOKEN: ${LEXGAN_API_TOKEN:?choose a token}
    LEXGAN_METRICS_TOKEN: ${LEXGAN_METRICS_TOKEN:?choose another token}
    LEXGAN_WEBHOOK_URL: ${LEXGAN_WEBHOOK_URL:-}
    LEXGAN_WEBHOOK_SECRET: ${LEXGAN_WEBHOOK_SECRET:-}
  volumes: [store:/var/lib/lexgan]
  shm_size: 512m
  init: true
  restart: unless-stopped
  stop_grace_period: 60s

services:
  lexgan:
    <<: *lexgan
    build: {context: .., dockerfile: deploy/Dockerfile, target: serving}
    command: [sh, -c, lexgan prepare && exec lexgan serve --host 0.0.0.0 --max-replicas 4]
    ports: ["127.0.0.1:8000:8000"]
    depends_on: [kafka, redis]

  retrain:
    <<: *lexgan
    build: {context: .., dockerfile: deploy/Dockerfile, target: training}
    command: [sh, -c, while sleep 1d; do lexgan retrain; done]
    depends_on: [lexgan]

  kafka:
    image: apache/kafka:4.1.2
    env_file: kafka/one-node.env
    volumes: [kafka:/var/lib/kafka/data]
    restart: unless-stopped

  redis:
    image: redis:8
    command: [redis-server, --maxmemory, 256mb, --maxmemory-policy, allkeys-lru, --save, ""]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: [./prometheus:/etc/prometheus:ro]
    secrets: [metrics-token]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${LEXGAN_METRICS_TOKEN}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/lexgan.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/lexgan.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/lexgan.json:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

secrets:
  metrics-token:
    environment: LEXGAN_METRICS_TOKEN

volumes:
  kafka:
  store:
