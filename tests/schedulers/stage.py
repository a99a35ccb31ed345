"""A campaign whose roles are puppets, and the means to watch them."""

import json

from ogas_hpc.config import Campaign
from ogas_hpc.schedulers import launch, open_scheduler
from ogas_hpc.store.directory import CampaignDirectory
from tests.tools.waiting import until

ENTRY = "tests.schedulers.puppet"
AWKWARD = """a b 'c' "d" %j 100% $(touch hacked) #;é"""


def campaign_with(method="uniform", **cluster):
    settings = {"problem": {"solver": "kdv1d"}, "sampler": {"method": method}, "cluster": cluster}
    return Campaign.model_validate(settings)


class Stage:
    def __init__(self, root, **settings):
        self.folder = root / AWKWARD
        self.directory = self.folder / "run"
        self.campaign = campaign_with(**settings)
        CampaignDirectory.create(self.directory, self.campaign, self.folder / "campaign.toml")
        self.scheduler = self.reopen()

    def reopen(self):
        return open_scheduler(self.directory, self.campaign, ENTRY)

    def launch(self):
        launch(self.directory, self.campaign, ENTRY)

    def start(self, role):
        [id] = self.scheduler.submit(role)
        self.wait("start", self.campaign.cluster.resources(role).job_nodes, id=id)
        return id

    def events(self, event, **facts):
        file = self.directory / "events"
        told = map(json.loads, file.read_bytes().split(b"\n")[:-1] if file.exists() else [])
        return [each for each in told if (facts | {"event": event}).items() <= each.items()]

    def wait(self, event, count=1, **facts):
        return until(lambda: len(found := self.events(event, **facts)) >= count and found)

    def order(self, id, code, node=0):
        (self.directory / "draft").write_text(code)
        (self.directory / "draft").rename(self.directory / f"order-{id}-{node}")

    def ask(self, id, code):
        before = len(self.events("answer", id=id))
        self.order(id, code)
        return self.wait("answer", before + 1, id=id)[-1]["value"]

    def job(self, id):
        return [job for job in self.scheduler.poll() if job.id == id][-1]

    def ended(self, id):
        return until(lambda: not (job := self.job(id)).alive and job)

    def alive(self):
        return [job for job in self.scheduler.poll() if job.alive]

    def clear(self):
        self.scheduler.cancel(job.id for job in self.alive())
        until(lambda: not self.alive())
