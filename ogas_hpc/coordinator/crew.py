"""The other processes of the trainer job, which stand and fall together."""

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Address, CampaignError, Fill
from ogas_hpc.domain.messages import Command, Hello, Progress
from ogas_hpc.transport import Peer


class Broken(Exception):
    """This incarnation cannot go on. The next starts from the last checkpoint."""

    def __init__(self, cause: str, *, whole_job: bool = False) -> None:
        super().__init__(cause)
        self.whole_job = whole_job


def misnumbered(name: str) -> CampaignError:
    return CampaignError(
        f"two processes each claim to be {name}",
        "srun must number its tasks, one a node: check its arguments, such as --mpi",
        key="cluster.trainer.srun",
    )


class Crew:
    def __init__(self, campaign: Campaign, step: int) -> None:
        trainer = campaign.cluster.trainer
        self.nodes, self.ranks = trainer.nodes, trainer.nodes * trainer.local_ranks
        self._expected = {"node": self.nodes, "buffer": self.nodes, "rank": self.ranks}
        self._peers: dict[str, dict[int, Peer]] = {kind: {} for kind in self._expected}
        self.addresses: dict[int, Address] = {}
        """Where each node's buffer takes frames."""
        self.fills: dict[int, Fill] = {}
        self.rendezvous: Address | None = None
        self.progress = Progress(step, loss=None, starving=False)

    def join(self, peer: Peer, hello: Hello) -> None:
        if self._peers[hello.kind].setdefault(hello.index, peer) is not peer:
            raise misnumbered(f"{hello.kind} {hello.index}")

    def tell(self, kind: str, message: Command, index: int | None = None) -> None:
        """Send to one process of a kind, or to all."""
        for number, peer in self._peers[kind].items():
            if index in (None, number):
                peer.send(message)

    def absent(self) -> list[str]:
        return [
            f"{kind} {index}"
            for kind, count in self._expected.items()
            for index in range(count)
            if index not in self._peers[kind]
        ]

    @property
    def serving(self) -> bool:
        return len(self.addresses) == self.nodes

    @property
    def assembled(self) -> bool:
        """Whether training can begin."""
        met = self.ranks == 1 or self.rendezvous is not None
        return self.serving and met and len(self._peers["rank"]) == self.ranks

    @property
    def fill(self) -> Fill:
        fills = self.fills.values()
        return Fill(
            bytes=sum(fill.bytes for fill in fills),
            capacity=sum(fill.capacity for fill in fills),
            windows=sum(fill.windows for fill in fills),
            unseen=sum(fill.unseen for fill in fills),
            blocked=any(fill.blocked for fill in fills),
        )
