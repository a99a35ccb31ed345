"""What a buffer's settings must allow, for training to start and to go on."""

from pydantic import ByteSize

from ogas_hpc.buffer.arena import footprint
from ogas_hpc.buffer.holdings import frame_size
from ogas_hpc.config import Campaign
from ogas_hpc.domain import CampaignError, Problem, Shape

RECHECK = 0.1
"""Seconds between a waiting sender's looks at whether it is still wanted."""
_LARGEST_BLOCK = 2 * 2**20
_WATERMARK_BATCHES = 4


def watermark(campaign: Campaign) -> int:
    """Windows to wait for before the first step, over all nodes."""
    return campaign.buffer.watermark or _WATERMARK_BATCHES * campaign.training.batch


def block_bytes(campaign: Campaign) -> int:
    """The most to pack into a block. Large ones are cheap, but each open attempt holds two."""
    return max(1, min(_LARGEST_BLOCK, campaign.buffer.size // max(64, 8 * campaign.in_flight)))


def check_buffer(campaign: Campaign, problem: Problem) -> None:
    """Refuse settings that could deadlock or never train, as far as the frames are known."""
    steady = problem.kind == "steady"
    frames = 1 if steady else problem.frames
    if frames == 1 and not steady:
        raise CampaignError(
            "a simulation of one frame has no next frame to learn",
            "set it to 2 or more",
            file=campaign.file,
            key="problem.frames",
        )
    if problem.shape is None:
        return
    shape = problem.shape
    if mesh := problem.mesh:  # As if every frame brought its mesh, thinned as far as it may be.
        rows = shape[0] + mesh.dimensions + len(mesh.features) + len(mesh.regions) + 1
        shape = rows, campaign.mesh.points
    size, nodes = int(campaign.buffer.size), campaign.cluster.trainer.nodes
    attempts = -(-min(campaign.in_flight, campaign.budget.simulations) // nodes)
    if size < attempts * _share(campaign, shape, frames):
        raise too_small(campaign, attempts, shape, frames)
    most = nodes * (size // frame_size(shape))
    if frames:
        windows = max(1, frames - campaign.window + 1)
        most = most * windows // frames
    if (asked := campaign.buffer.watermark) and asked > most:
        raise CampaignError(
            f"training waits for {asked} samples; the buffers hold at most {most}",
            f"lower it to {most} or less, or raise buffer.size",
            file=campaign.file,
            key="buffer.watermark",
        )


def too_small(
    campaign: Campaign, attempts: int, shape: Shape, frames: int | None = None
) -> CampaignError:
    size = campaign.buffer.size
    needed = max(attempts * _share(campaign, shape, frames), size + 1)
    return CampaignError(
        f"the buffer holds {_text(size)}, too little to complete a sample of {campaign.window} "
        f"frames of {_text(frame_size(shape))} for each of {attempts} simulations at once",
        f'raise it to "{-(-needed // 2**20)} MiB" or more, or run fewer workers',
        file=campaign.file,
        key="buffer.size",
    )


def _share(campaign: Campaign, shape: Shape, frames: int | None) -> int:
    """The most that an attempt holds, with all its windows seen, to take in its next block."""
    window, step = campaign.window, max(1, block_bytes(campaign) // frame_size(shape))
    block = footprint(min(step, frames or step) * frame_size(shape))
    # The earliest of its last `window - 1` frames may end a full block.
    return block if window == 1 else 2 * block + (window - 2) * footprint(frame_size(shape))


def _text(size: int) -> str:
    return ByteSize(size).human_readable(separator=" ")
