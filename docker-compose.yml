# Kafka, PostgreSQL and a worker for each service. docs/kafka.md says which secrets go in .env first.
name: rubricstream

x-worker: &worker
  image: rubricstream
  build: { context: ., dockerfile: deploy/Dockerfile }
  # Models, providers' keys and any other setting.
  env_file: [{ path: .env, required: false }]
  environment: &settings
    RUBRICSTREAM_KAFKA: kafka:29092
    RUBRICSTREAM_DATABASE: postgresql://rubricstream@postgres:5432/rubricstream
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?Set it in .env}
    RUBRICSTREAM_REDACTION_KEY: ${RUBRICSTREAM_REDACTION_KEY:?Set it in .env}
    RUBRICSTREAM_METRICS_HOST: 0.0.0.0
    RUBRICSTREAM_METRICS_PORT: "8401"
    RUBRICSTREAM_METRICS_TOKEN: ${RUBRICSTREAM_METRICS_TOKEN:?Set it in .env}
  # Workers wait for both by themselves, so no health condition is needed.
  depends_on: [kafka, postgres]
  restart: unless-stopped
  stop_grace_period: 25s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8401/readyz')"]
    interval: 15s
    timeout: 10s
    start_period: 60s

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,WORKERS://:29092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,WORKERS://kafka:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,WORKERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: WORKERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"

  postgres:
    image: postgres:15
    restart: unless-stopped
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: rubricstream
      POSTGRES_PASSWORD: *password

  ingest:
    <<: *worker
    command: [worker, ingest]

  clusterer:
    <<: *worker
    command: [worker, clusterer]

  synthesizer:
    <<: *worker
    command: [worker, synthesizer]

  diagnoser:
    <<: *worker
    command: [worker, diagnoser]
    volumes: ["rubrics:/data/rubrics"]

  optimizer:
    <<: *worker
    command: [worker, optimizer]

  grader:
    <<: *worker
    command: [worker, grader]

  console:
    <<: *worker
    command: [worker, console]
    ports: ["127.0.0.1:8400:8400"]
    environment:
      <<: *settings
      RUBRICSTREAM_HOST: 0.0.0.0
      RUBRICSTREAM_TOKEN: ${RUBRICSTREAM_TOKEN:?Set it in .env}

volumes:
  kafka:
  postgres:
  rubrics:
