"""The runtimes that drive the services: embedded, and Kafka."""
