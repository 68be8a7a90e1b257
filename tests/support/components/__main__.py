"""`python -m tests.support.components` runs a broker and a database until Ctrl-C, for many test runs to share."""

import signal

from tests.support.components import KAFKA_VARIABLE, POSTGRES_VARIABLE, Broker, Postgres

signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    with Broker() as broker, Postgres() as postgres:
        print(f"export {KAFKA_VARIABLE}={broker.address} {POSTGRES_VARIABLE}={postgres.url}", flush=True)
        signal.pause()
except KeyboardInterrupt:
    pass
