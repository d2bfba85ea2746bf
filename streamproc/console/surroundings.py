"""What every page shows around its own content: the troubles of the service itself."""

from typing import Any

from streamproc.console.monitoring import failures
from streamproc.service.health.overview import service_alarms
from streamproc.service.service import Service
from streamproc.store.database import Store


def surroundings(service: Service, store: Store) -> dict[str, Any]:
    vitals = service.vitals()
    troubles = failures(vitals)
    if vitals.broker_problem:
        troubles.append(f"no frames can arrive, for want of the broker: {vitals.broker_problem}")
    if vitals.influxdb_problem:
        troubles.append(f"readings are kept until InfluxDB takes them: {vitals.influxdb_problem}")
    troubles += [alarm.text for alarm in service_alarms(store)]
    return {"troubles": troubles, "signed_in": service.config.console.password is not None}
