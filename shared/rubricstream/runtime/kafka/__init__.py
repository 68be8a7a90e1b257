"""The Kafka runtime: a process per service, any number of replicas, PostgreSQL.

`worker` runs a process. A reader (`stream` with Faust, `polling` with aiokafka) fills a `host`'s `inbox`, the host
commits to the store, and the `relay` sends the outbox. Ingest keeps no state, so `audit` does all of that itself.
"""
