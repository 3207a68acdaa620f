"""Saving checkpoints and writes, each in one statement that may safely run twice.

A statement carries the items that Postgres may lack, and what must still hold: the thread's epoch,
the items that it builds on and, for a run, that nobody has moved the thread on since it looked.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import reduce
from typing import Any

from langgraph.checkpoint.base import WRITES_IDX_MAP, ChannelVersions, Checkpoint

from memwell.checkpointers.access import ATTEMPTS, Absent, Stale, kept_changing
from memwell.checkpointers.calls import Call, Run
from memwell.checkpointers.reader import Reader, note_checkpoint
from memwell.checkpointers.rows import (
    CHECKPOINTS,
    WRITES,
    Manifest,
    Write,
    id_key,
    name_key,
    write_rows,
)
from memwell.checkpointers.transcripts import Appends
from memwell.checkpointers.view import ThreadView, array, columns
from memwell.errors import InputError, ThreadConflict
from memwell.policy.strings import map_strings

Mend = Callable[[Any], Any]

_COUNTERS = "counters_since_delta_snapshot"
_CONFLICTS = {
    "overtaken": "Another run or update wrote to this thread first, so this run was stopped and "
    "its last step was not saved. Send its input again. If nothing else was writing, check that "
    "the workers' clocks agree.",
    "pruned": "The checkpoint that this run builds on was deleted while it ran. Start it again.",
    "replaced": "This thread was deleted, or had text removed from it, since its state was read. "
    "Nothing more was saved. Send the input again to go on from what is stored now.",
}


class Writer:
    """Writes on behalf of one serializer."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._db = reader.db
        self._access = reader.access
        self._runs = reader.runs

    def put(
        self,
        call: Call,
        checkpoint: Checkpoint,
        metadata: dict[str, Any],
        new_versions: ChannelVersions,
        saved_at: datetime | None = None,
    ) -> ThreadView:
        run, checkpoint_id = self._runs.of(call), str(checkpoint["id"])
        ns, key = name_key(call.ns), id_key(checkpoint_id)
        parent = id_key(call.checkpoint_id) if call.checkpoint_id else None
        if counters := metadata.get(_COUNTERS):  # tuples would take the serializer's slow path
            metadata[_COUNTERS] = {name: list(pair) for name, pair in counters.items()}
        run_id = metadata.get("run_id")
        guards = (
            bool(run and parent and run.tips.get(call.ns) == call.checkpoint_id),
            bool(run and not call.ns and call.checkpoint_id not in run.addressed),
        )

        def save(view: ThreadView, mend: Mend) -> None:
            appends = Appends(self._reader, view, call, checkpoint, new_versions)
            shapes, versions = self._reader.shapes(view), checkpoint.get("channel_versions", {})
            channels, carried = {}, view.channels_of(call.ns, call.checkpoint_id)
            with view.lock:
                for name, value in appends.values.items():
                    old = None if name in new_versions else carried.get(name)
                    if old and old[0] is not None and old[0] == versions.get(name):
                        channels[name] = old[1]
                    else:
                        channels[name] = shapes.encode(mend(value), name)
                appends.encode(mend)
            outline = self._outline(checkpoint)
            manifest = Manifest(call.ns, parent, outline, shapes.inline(mend(metadata)), channels)
            body = manifest.body()
            row = (ns, key, array(body.refs), body.seal(view, CHECKPOINTS, ns, key))
            row_facts = (
                saved_at or self._db.now(),
                None if run_id is None else name_key(str(run_id)),
            )
            args = (*row, *row_facts, parent, *guards)
            self._send(view, run, "save_checkpoint", body.refs + appends.refs, args, appends)
            note_checkpoint(view, checkpoint_id, manifest)

        view = self._write(call, run, save)
        if run:
            self._runs.reached(call, run, checkpoint_id)
        return view

    def put_writes(
        self, call: Call, writes: Sequence[tuple[int, str, Any]], task_id: str, task_path: str
    ) -> None:
        """Save a task's writes, given as (position, channel, value)."""
        if call.checkpoint_id is None:
            raise InputError("put_writes needs the checkpoint_id that the writes belong to.")
        run, ns, key = self._runs.of(call), name_key(call.ns), id_key(call.checkpoint_id)

        def save(view: ThreadView, mend: Mend) -> None:
            encode = self._reader.shapes(view).encode
            with view.lock:
                encoded = [
                    Write(
                        task_path,
                        task_id,
                        WRITES_IDX_MAP.get(name, n),
                        name,
                        encode(mend(value), name),
                    )
                    for n, name, value in writes
                ]
            rows = [
                (slot, body.refs, body.seal(view, WRITES, ns, key, slot))
                for slot, body in write_rows(encoded)
            ]
            roots = [ref for _, refs, _ in rows for ref in refs]
            self._send(view, run, "save_writes", roots, (ns, key, *columns(rows)))

        if writes:
            self._write(call, run, save)

    def _outline(self, checkpoint: Checkpoint) -> dict[str, Any]:
        outline = {k: v for k, v in checkpoint.items() if k not in ("id", "channel_values")}
        if outline.get("pending_sends"):
            raise InputError(
                "This checkpoint has pending_sends, a format that LangGraph no longer runs. "
                "Move them to the __pregel_tasks channel."
            )
        return outline

    def _write(
        self, call: Call, run: Run | None, save: Callable[[ThreadView, Mend], None]
    ) -> ThreadView:
        """Open or start the thread and `save` to it, unless the caller's state is out of date."""
        first_epoch = None
        for attempt in range(ATTEMPTS):
            # Read before looking: another write of this run may be starting the thread right now.
            existed = bool(run.epoch if run else first_epoch)
            view = self._access.open(call, write=True, fresh=attempt > 0)
            if isinstance(view, Absent):
                if _was_deleted(call, run, view, existed):
                    raise ThreadConflict(_CONFLICTS["replaced"])
                if (created := self._access.create(call, view)) is None:
                    continue
                view = created
            first_epoch = first_epoch or view.epoch
            changes = self._runs.changes(run, view) if run else []
            if changes is None and attempt == 0:
                continue  # it may be the cached view that is behind
            if changes is None or (not run and call.checkpoint_id and view.epoch != first_epoch):
                raise ThreadConflict(_CONFLICTS["replaced"])
            try:
                save(view, lambda value, changes=changes: reduce(map_strings, changes, value))  # type: ignore[misc]
            except Stale:
                self._access.views.pop(call.key)
            else:
                self._access.keep(view)
                return view
        raise kept_changing()

    def _send(
        self,
        view: ThreadView,
        run: Run | None,
        function: str,
        roots: list[int],
        args: tuple[Any, ...],
        appends: Appends | None = None,
    ) -> None:
        new, items = view.shipment(roots)
        # A run that goes back to an earlier checkpoint may be recovering from a damaged item.
        heal = bool(run and run.addressed and new)
        params = (view.key, view.epoch, *items, heal, *args)
        if appends and appends.rows:
            outcome = appends.save_with(function, params)
        else:
            ((outcome,),) = self._db.call(view.owner.key, function, params)
        if outcome == "stale":
            raise Stale
        if outcome != "saved":
            raise ThreadConflict(_CONFLICTS[outcome])
        view.shipped(new)


def _was_deleted(call: Call, run: Run | None, absent: Absent, existed: bool) -> bool:
    """Whether starting the thread would bring back something that was deleted."""
    if run is None:
        return bool(call.checkpoint_id and (absent.deleted_at or existed))
    if existed:
        return True
    return bool(absent.deleted_at and run.absent_at and absent.deleted_at > run.absent_at)
