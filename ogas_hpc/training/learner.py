"""One rank's surrogate, and its gradient steps."""

import logging
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from ogas_hpc.config import Campaign
from ogas_hpc.config.references import is_reference
from ogas_hpc.domain import Array, Batch, CampaignError, Problem, Scores, State
from ogas_hpc.domain.levels import is_finest
from ogas_hpc.surrogates import Layout, Surrogate
from ogas_hpc.surrogates.architecture import Architecture
from ogas_hpc.surrogates.cloud import Cloud
from ogas_hpc.surrogates.surrogate import copied
from ogas_hpc.training import acceleration
from ogas_hpc.training.feed import Feed, GpuFeed
from ogas_hpc.training.groups import Group
from ogas_hpc.training.lawful import fit_laws
from ogas_hpc.training.objective import Objective
from ogas_hpc.training.optimiser import Optimiser
from ogas_hpc.training.quantity_signal import QuantitySignal
from ogas_hpc.training.ranks import joined, ranks, total
from ogas_hpc.training.residual import Residual
from ogas_hpc.training.schedule import learning_rate

log = logging.getLogger(__name__)

_HOPELESS = 100


def pick_device(campaign: Campaign, local_rank: int) -> torch.device:
    """A GPU only if the campaign asks for one: the others on a node may be someone else's."""
    if not campaign.cluster.trainer.gpus:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise CampaignError(
            f"the trainer asks for a GPU, but torch {torch.__version__} finds none on this node",
            "install a torch built for the node's CUDA driver, or set it to 0",
            file=campaign.file,
            key="cluster.trainer.gpus",
        )
    # A site may show each task only its own GPU.
    return torch.device("cuda", local_rank % torch.cuda.device_count())


class Learner:
    def __init__(self, campaign: Campaign, problem: Problem, device: torch.device) -> None:
        self._campaign, settings = campaign, campaign.training
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)
        torch.manual_seed(campaign.seed)
        self.surrogate = Surrogate(problem, Architecture.suiting(campaign, problem), device)
        self._ensemble = self.surrogate.ensemble
        self._optimiser = Optimiser(self._ensemble.networks(), settings)
        users_model = is_reference(campaign.surrogate.model)

        self.group = group = Group(campaign.cluster.trainer.ranks_per_mesh)
        group.join(self._ensemble)
        self.batch_size = max(1, len(range(group.index, settings.batch, group.count)))
        self._piece = math.ceil(self.batch_size / settings.accumulate)
        rows = math.ceil(self.batch_size / self._piece) * self._piece
        windows = (rows, campaign.window, *self.surrogate.shape)
        shapes = [windows, (rows, Layout.of(problem).conditions), (rows,)]
        if problem.mesh:
            points = campaign.mesh.points // group.size
            shapes[0] += (points,)
            shapes += Cloud.shapes(problem.mesh, rows, points)
        self._feed = (GpuFeed if device.type == "cuda" else Feed)(shapes, device)

        self._pieces = [
            tuple(tensor[first : first + self._piece] for tensor in self._feed.tensors)
            for first in range(0, rows, self._piece)
        ]

        self._objective: Any = Objective(self._ensemble, campaign).train()
        self._objective.across, self._random = group.mean, self._objective.random
        self._residual = Residual.of(campaign, self.surrogate)
        self._signal = QuantitySignal.of(self._objective, self.surrogate)
        self._update: Callable[[], None] = self._optimiser.step
        if settings.compile:
            for member in self._ensemble.networks():
                acceleration.compile_for_training(member)
        small = campaign.surrogate.size == "laptop" and not users_model and ranks() == 1
        small &= not (self._random and settings.recompute)  # It rewinds the generator.
        graphs = small if settings.cuda_graphs is None else settings.cuda_graphs
        if graphs and device.type == "cuda":
            acceleration.record_passes(self._objective, self._pieces[0])
            start = self._optimiser.state()
            self._update = acceleration.recorded(self._optimiser.step)
            self._optimiser.restore(start)
        if ranks() > 1:
            with warnings.catch_warnings():  # Older versions of torch lack the keyword's successor.
                warnings.filterwarnings("ignore", "`broadcast_buffers`", FutureWarning)
                self._objective = DistributedDataParallel(
                    self._objective,
                    broadcast_buffers=False,
                    find_unused_parameters=users_model or campaign.physics.euclidean,
                )
        self._results: list[tuple[Array, Array, Array, Tensor]] = []
        self._skipped = self._stuck = self._minded = 0
        self._read_normalisation()

    @property
    def step(self) -> int:
        return self.surrogate.step

    def normalise(self, batches: Sequence[Batch]) -> None:
        """Fit the normalisation to all ranks' batches. Collective."""
        self._ensemble.normalisation.fit(batches, total)
        if on_mesh := self._ensemble.on_mesh:
            on_mesh.placement.fit([batch.drawn for batch in batches if batch.drawn], joined)
        fit_laws(self.surrogate, batches)
        if self._residual:
            self._residual.fit(batches)
        if increment := self._campaign.surrogate.increment:
            self._ensemble.normalisation.increment.fill_(increment)
        self._read_normalisation()

    def staging(self) -> Array:
        """Where to gather the next batch's windows, to spare `train` a copy."""
        return self._feed.arrays()[0][: self.batch_size]

    def train(self, batch: Batch | None) -> None:
        """Take one step. Collective; a rank that passes None adds nothing to it."""
        usable = self._load(batch)
        if self._random:
            # Dropout then needs no saved state, and differs between ranks.
            seeds = np.random.SeedSequence([self._campaign.seed, self.step, self.group.index])
            torch.manual_seed(seeds.generate_state(1)[0])
        optimiser = self._optimiser
        optimiser.gradient.zero_()
        results = self._backward()
        if self._signal:
            self._signal.score(results[:, 1], batch, self._feed.tensors[0])
        if self._residual:
            self._residual.add(optimiser.gradient, batch, self._pieces[0])
        total(optimiser.samples.fill_(len(usable)))
        optimiser.rate.fill_(learning_rate(self._campaign, self.step))
        optimiser.prepare(self.step)
        self._update()
        self.surrogate.step += 1
        if batch is not None and not self.group.place:
            self._results.append((batch.simulations[usable], batch.units[usable], usable, results))

    def collect(self) -> tuple[Scores | None, float | None]:
        """This rank's scores and mean loss since the last call. Only this waits for the GPU."""
        steps, self._results = self._results, []
        self._mind_skipped_steps()
        if not steps:
            return None, None
        simulations, units, usable, results = zip(*steps, strict=True)
        fetched = zip(torch.stack(results).cpu().numpy(), usable, strict=True)
        values = np.concatenate([result[rows] for result, rows in fetched])
        finite = np.isfinite(values).all(axis=1)
        if not finite.any():
            return None, None
        losses, scores = values[finite].T.copy()
        named = np.concatenate(simulations)[finite], np.concatenate(units)[finite]
        return Scores(self.step, *named, scores), float(losses.mean(dtype=np.float64))

    def state(self) -> dict[str, State]:
        residual = {"residual": self._residual.state()} if self._residual else {}
        return {
            "surrogate": self.surrogate.state(),
            "optimiser": self._optimiser.state() | residual,
        }

    def restore(self, parts: Mapping[str, State]) -> None:
        self.surrogate.restore(parts["surrogate"])
        self._optimiser.restore(parts["optimiser"])
        if self._residual:
            self._residual.restore(parts["optimiser"]["residual"])
        self._results, self._skipped, self._minded = [], self._optimiser.skipped, self.step
        self._read_normalisation()

    def fingerprint(self) -> str:
        digest = xxhash.xxh3_128()
        for weight in self._ensemble.parameters():
            digest.update(copied(weight).tobytes())
        return digest.hexdigest()

    def _mind_skipped_steps(self) -> None:
        skipped = self._optimiser.skipped - self._skipped
        if skipped:
            log.warning("skipped %d steps whose gradient was not finite", skipped)
        self._skipped += skipped
        # The weights have changed if fewer steps were skipped than taken.
        self._stuck = self._stuck + skipped if skipped >= self.step - self._minded else 0
        self._minded = self.step
        if self._stuck >= _HOPELESS:
            raise CampaignError(
                f"the gradient has not been finite for {self._stuck} steps",
                "lower the learning rate in a new campaign, or check your own model or loss",
                key="training.learning_rate",
            )

    def _read_normalisation(self) -> None:
        self.normalised = bool(self._ensemble.normalisation.fitted)
        self._blank = copied(self._ensemble.normalisation.mean)

    def _load(self, batch: Batch | None) -> Array:
        """Send a batch, padded to the fixed size, and return its rows that have a target."""
        windows, conditions, targets, *mesh = self._feed.arrays()
        count = 0 if batch is None else len(batch.windows)
        if batch is not None:
            windows[:count] = batch.windows  # Free, if it was gathered in `staging`.
            conditions[:count] = self.surrogate.conditions(batch.units)
            targets[:count] = batch.lengths - (not self._ensemble.steady)
            if self._campaign.fidelity.finetunes(self.step, self._campaign.budget.steps):
                # A buffer may have to serve cheap runs, to make room or for want of others.
                problem = self.surrogate.problem
                targets[:count] *= is_finest(problem, batch.units)
        windows[count:], conditions[count:], targets[count:] = self._blank, 0.5, 0
        if batch is not None and batch.drawn and (on_mesh := self._ensemble.on_mesh):
            for room, part in zip(mesh, on_mesh.placement.arrays(batch.drawn), strict=True):
                room[:count] = part
        for room in mesh:  # Padding repeats a real mesh, on which any physics stays finite.
            room[count:] = room[0] if count else 1
        usable = np.flatnonzero(targets)
        self._feed.send()
        return usable

    def _backward(self) -> Tensor:
        """Sum the gradients of all ranks' samples, and return this rank's losses and scores."""
        if not self._ensemble.training:
            self._ensemble.train()
        results = []
        for piece in self._pieces:
            early = ranks() > 1 and piece is not self._pieces[-1]
            with self._objective.no_sync() if early else nullcontext():
                losses, scores = self._objective(*piece)
                (losses.sum() * ranks()).backward()  # DDP divides by the ranks.
            if self._signal:
                self._signal.keep()
            results.append(torch.stack([losses.detach(), scores.detach()], dim=1))
        return torch.cat(results)
