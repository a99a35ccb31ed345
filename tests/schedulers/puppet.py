"""An entry module that reports what happens to it, and obeys orders left in files."""

import json
import os
import signal
import subprocess
import sys
import time

from ogas_hpc.schedulers import current_task, open_scheduler
from ogas_hpc.store.directory import CampaignDirectory


def run(role, directory):
    task = current_task()
    campaign = CampaignDirectory(directory).campaign
    scheduler = open_scheduler(directory, campaign, __name__)

    def tell(event, **facts):
        facts |= {"event": event, "role": role, "id": task.id, "node": task.node}
        with (directory / "events").open("a") as file:
            file.write(json.dumps(facts) + "\n")

    signals = []
    for number in (signal.SIGUSR2, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    print("hello from", role)
    tell(
        "start",
        pid=os.getpid(),
        nodes=task.nodes,
        standby_of=task.standby_of,
        host=os.uname().nodename,
        folder=os.getcwd(),  # noqa: PTH109
        variables=dict(os.environ),
    )
    order = directory / f"order-{task.id}-{task.node}"
    names = {"scheduler": scheduler, "task": task, "os": os, "signal": signal, "sys": sys}
    while True:
        time.sleep(0.02)
        if order.exists():
            code = order.read_text()
            order.unlink()
            tell("answer", value=eval(code, names | {"subprocess": subprocess}))
        if signal.SIGTERM in signals:
            time.sleep(float(os.environ.get("PUPPET_CHECKPOINT", 0)))
            tell("terminated", by_person=scheduler.was_cancelled(task.id))
            return 1
        if signals:
            signals.remove(signal.SIGUSR2)
            tell("warned")
