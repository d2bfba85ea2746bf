"""Carrying out operators' commands, inside the writer's transaction."""

from pathlib import Path
from typing import assert_never

import numpy as np

from streamproc.calibration.model import linear_model
from streamproc.calibration.model_file import join_model, load_models
from streamproc.domain import times
from streamproc.domain.errors import InputError
from streamproc.domain.records import Decision
from streamproc.formats.wire import check_clock, topic
from streamproc.runtime.mqtt.connection import Message
from streamproc.service.admin import commands
from streamproc.service.admin.model_history import find_version
from streamproc.service.fleet import Fleet, Member
from streamproc.service.ingest.handler import MessageHandler
from streamproc.station.lifecycle.fits import FitResult
from streamproc.store import points, quarantine


def carry_out(fleet: Fleet, command: commands.Command) -> int:
    """Raises InputError for a command that cannot be followed. Gives 0 unless the command says otherwise."""
    match command:
        case commands.AddLabs():
            _add_labs(fleet, command)
        case commands.AddEvent(station, event):
            _check_time(event.time, "the event")
            fleet.member(station).station.take_event(event)
        case (
            commands.InstallModels() | commands.InstallUv254() | commands.SteerModel() | commands.TakeRetune()
        ):
            earlier = fleet.member(command.station).history.records(Decision, limit=1)
            _change_model(fleet, command)
            return earlier[0].number if earlier else 0
        case commands.StartRevision(station):
            fleet.check_here(station)
            name = f"revisions:{fleet.store.station(station).id}"
            revision = int(fleet.store.setting(name) or 0) + 1
            fleet.store.set_setting(name, revision)
            return revision
        case commands.AddRevised(station, revision, batches):
            fleet.check_here(station)
            for readings in batches:
                points.add_readings(fleet.store, fleet.store.station(station).id, readings, revision)
        case commands.RetryQuarantined(numbers, replace):
            return _retry(fleet, numbers, replace)
        case commands.LetGo(station):
            fleet.let_go(station)
        case _:
            assert_never(command)
    return 0


def _check_time(moment: int | None, what: str) -> None:
    if moment is None:
        raise InputError(f"{what} has no time, so it cannot be matched with a station's frames")
    try:
        check_clock(moment, times.now())
    except InputError as error:
        raise InputError(f"{what} at {times.format_time(moment)}: {error}") from None


def _add_labs(fleet: Fleet, command: commands.AddLabs) -> None:
    for name, results in command.results.items():
        for result in results:
            _check_time(result.time, f"the {result.analyte} result {result.sample}".strip())
        station = fleet.member(name).station
        for result in sorted(results, key=lambda result: result.time or 0):
            station.take_lab(result)


def _change_model(
    fleet: Fleet,
    command: commands.InstallModels | commands.InstallUv254 | commands.SteerModel | commands.TakeRetune,
) -> None:
    member = fleet.member(command.station)
    match command:
        case commands.InstallModels():
            _install(member, command)
        case commands.InstallUv254(_, analyte, unit, slope, intercept, error):
            equation = linear_model(analyte, unit, {254: slope}, intercept, error)
            member.station.install([equation], provisional=True)
        case commands.SteerModel():
            _steer(member, command)
        case commands.TakeRetune():
            _take_retune(fleet, command)


def _install(member: Member, command: commands.InstallModels) -> None:
    models = {model.analyte: model for model in load_models(Path(command.path))}
    if missing := [analyte for analyte in command.analytes if analyte not in models]:
        raise InputError(f"{command.path}: it has no model of {missing[0]}, only of {', '.join(models)}")
    chosen = [models[analyte] for analyte in command.analytes or models]
    member.station.install(chosen, provisional=command.provisional)


def _steer(member: Member, command: commands.SteerModel) -> None:
    station = member.station
    model = find_version(member.history, command.analyte, command.version).model if command.version else None
    match command.action:
        case "pin":
            station.pin(command.analyte, model)
        case "unpin":
            station.unpin(command.analyte)
        case "rollback":
            station.rollback(command.analyte, model)
        case "retune":
            station.retune(command.analyte)


def _take_retune(fleet: Fleet, command: commands.TakeRetune) -> None:
    fleet.member(command.station).station.retune(command.analyte)
    if (order := fleet.claim_fit(command.station, command.request)) is None:
        return
    if isinstance(fitted := command.outcome, str):
        fleet.take_fit(command.station, order, fitted)
        return
    model = join_model(fitted.body, np.frombuffer(fitted.spectra, "<f4").reshape(-1, fitted.channels))
    result = FitResult(order.analyte, order.number, model, fitted.evidence, fitted.challenger_won)
    fleet.take_fit(command.station, order, result)


def _retry(fleet: Fleet, numbers: list[int], replace: bool) -> int:
    refused = 0
    for number in numbers:
        held_as, payload = quarantine.held_payload(fleet.store, number)
        if held_as == quarantine.REJECTED_TOPIC:
            raise InputError(
                f"entry {number} is a line that InfluxDB rejected: `streamproc resend` sends it again"
            )
        if held_as.startswith(quarantine.REPLACED_AT):
            held_as = topic(held_as.removeprefix(quarantine.REPLACED_AT), "spectrum")
        intake = MessageHandler(fleet, times.now(), replace)
        intake.take([Message(held_as, payload)])
        if intake.counts["refused"]:
            refused += 1
        else:
            quarantine.release(fleet.store, number)
    return refused
