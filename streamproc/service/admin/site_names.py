"""Which station a lab sheet means by each of the sites that it names."""

from collections import defaultdict
from collections.abc import Iterable

from streamproc.formats.tables.row_filter import site_key
from streamproc.service.config import Config
from streamproc.store.database import FILE_NAME, Store


def stations_of_sites(config: Config, sites: Iterable[str]) -> dict[str, str]:
    """A site may differ from an id in case or spacing. One that fits no station, or several, is left out."""
    ids = set(config.stations)
    if (config.state_dir / FILE_NAME).exists():
        with Store(config.state_dir) as store:
            ids.update(row.name for row in store.stations())
    alike = defaultdict(list)
    for station in ids:
        alike[site_key(station)].append(station)
    fitting = {site: [site] if site in ids else alike[site_key(site)] for site in sites}
    return {site: stations[0] for site, stations in fitting.items() if len(stations) == 1}
