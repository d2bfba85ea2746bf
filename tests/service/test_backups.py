import shutil
from itertools import count

from streamproc.domain import times
from streamproc.domain.alarms import Alarm
from streamproc.service.backups import BackupThread
from streamproc.service.health.alarms import AlarmMonitor
from streamproc.store.database import FILE_NAME, SERVICE, Store
from streamproc.store.history import StoredHistory
from tests.support.alarms import check_alarms
from tests.support.damage import overwrite, pages_of
from tests.support.fleet import frame_message, take
from tests.support.servers import wait_for
from tests.support.service import running, write_config


def active(fleet):
    check_alarms(AlarmMonitor(fleet.store, fleet.config, times.now(), fleet.faults), times.now())
    return {one.kind: one.text for one in StoredHistory(fleet.store, SERVICE).records(Alarm) if one.active}


def test_the_service_makes_backups_that_can_be_restored(tmp_path, modelled):
    config = write_config(tmp_path, extra=f'{modelled}[backups]\nevery = "0.2s"\nfolder = "copies"')
    with running(config):
        backup, *_ = wait_for(lambda: list(tmp_path.glob("copies/*.sqlite")))
        shutil.copy(backup, tmp_path / FILE_NAME)
    with Store(tmp_path) as store:
        assert [row.name for row in store.stations()] == ["up"]


def test_only_its_own_oldest_backups_go_and_none_goes_for_a_damaged_store(fleet, monkeypatch):
    take(fleet, frame_message(0, 100))
    state, clock = fleet.config.state_dir, count(times.now(), times.HOUR)
    monkeypatch.setattr(times, "now", lambda: next(clock))
    backups, folder, made = BackupThread(fleet.config, fleet.faults), state / "backups", []
    folder.mkdir()
    (foreign := folder / "streamproc-00000000-20200101T000000Z.sqlite").touch()
    for _ in range(4):
        assert backups.attempt()
        made.append(max(folder.iterdir()))
    assert set(folder.iterdir()) == {foreign, *made[-2:]}
    overwrite(state, pages_of(state, "frames")[:1])
    assert not backups.attempt()
    assert set(folder.iterdir()) == {foreign, *made[-2:]}
    assert "store salvage" in active(fleet)["backup_failed"]
    assert "store_damaged" in active(fleet)


def test_a_backup_never_takes_the_stores_room_and_its_alarm_clears(fleet, monkeypatch):
    backups = BackupThread(fleet.config, fleet.faults)
    with monkeypatch.context() as patch:
        tight = shutil.disk_usage(fleet.config.state_dir)._replace(free=1000 * 2**20)
        patch.setattr(shutil, "disk_usage", lambda _: tight)
        assert not backups.attempt()
    assert "backups.folder" in active(fleet)["backup_failed"]
    assert backups.attempt()
    assert "backup_failed" not in active(fleet)
