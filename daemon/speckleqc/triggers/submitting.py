"""Hands a command to the station, so that its sender gets a reply even if the station fails on it."""

import logging
from concurrent.futures import Future

from speckleqc.records.commands import Command, Reply, Submit
from speckleqc.records.event import Origin

FAILED = "The station failed on this command. See in its history whether it acted, and report its log."

log = logging.getLogger(__name__)


def submit_safely(
    submit: Submit, command: Command, received_s: float | None, origin: Origin
) -> Future[Reply]:
    """Neither this nor its future ever raises."""
    reply = Future[Reply]()

    def failure(error: Exception) -> Reply:
        log.error("The command '%s' failed", command.command, exc_info=error)
        return Reply(request_id=command.request_id, ok=False, error=FAILED)

    def pass_on(done: Future[Reply]) -> None:
        try:
            answer = done.result()
        except Exception as error:
            answer = failure(error)
        reply.set_result(answer)

    try:
        submit(command, received_s, origin=origin).add_done_callback(pass_on)
    except Exception as error:
        reply.set_result(failure(error))
    return reply
