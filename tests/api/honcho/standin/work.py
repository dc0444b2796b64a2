"""The queue. While a file named after a step exists, that step waits, so a test can overtake it."""

import asyncio
from pathlib import Path

from sqlalchemy import select, update

from tests.api.honcho.standin.storage import QueueItem, tracked_db


async def gate(step):
    while Path(step).exists():  # noqa: ASYNC240
        Path(f"{step}.reached").touch()  # noqa: ASYNC240
        await asyncio.sleep(0.02)


def construct_work_unit_key(workspace, payload):
    return f"{workspace}/{payload['session_name']}/{payload['observed']}"


async def handle_session(db, messages, workspace, session):
    await gate("queueing")
    payloads = [{"session_name": session, "observed": each["peer_name"]} for each in messages]
    return [
        QueueItem(
            workspace_name=workspace,
            work_unit_key=construct_work_unit_key(workspace, payload),
            payload=payload,
        )
        for payload in payloads
    ]


async def enqueue(workspace, session, authors):
    messages = [
        {"workspace_name": workspace, "session_name": session, "peer_name": a} for a in authors
    ]
    async with tracked_db() as db:
        db.add_all(await handle_session(db, messages, workspace, session))
        await db.commit()


class DreamScheduler:
    async def execute_dream(self, workspace, dream_type, *, observer, observed):
        print("dreamt of", workspace, observer, observed, flush=True)


class QueueManager:
    async def process_work_unit(self, key, worker_id):
        for item in await waiting(QueueItem.work_unit_key == key):
            await gate("studying")
            print("studied", key, flush=True)
            await self.mark_queue_items_as_processed([item], key)

    async def mark_queue_items_as_processed(self, items, key):
        async with tracked_db() as db:
            done = QueueItem.id.in_([item.id for item in items])
            await db.execute(update(QueueItem).where(done).values(processed=True))
            await db.commit()

    async def mark_queue_item_as_errored(self, item, key, error):
        await self.mark_queue_items_as_processed([item], key)


async def waiting(*conditions):
    async with tracked_db() as db:
        return (await db.scalars(select(QueueItem).where(~QueueItem.processed, *conditions))).all()


async def drain():
    while items := await waiting():
        await QueueManager().process_work_unit(items[0].work_unit_key, "worker")
    await DreamScheduler().execute_dream("acme", "omni", observer="alice", observed="bob")


def main():
    asyncio.run(drain())
