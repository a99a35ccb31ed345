import contextlib

import pytest

from ogas_hpc.transport import FrameSender, FrameServer
from tests.transport import rig


@pytest.fixture(params=["socket", "mpi"])
def transport(request):
    return request.param


@pytest.fixture
def owned():
    """Closes what it is given when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def sink():
    return rig.Sink()


@pytest.fixture
def serve(owned, sink):
    def start(*arguments, **settings):
        cluster = rig.cluster(*arguments, **settings)
        return owned(FrameServer(sink, "127.0.0.1", rig.CREDENTIALS, cluster)).port

    return start


@pytest.fixture
def connect(owned):
    def start(port, transport, *arguments, **settings):
        cluster = rig.cluster(*arguments, **settings)
        return owned(FrameSender(rig.address(port), rig.CREDENTIALS, transport, cluster))

    return start


@pytest.fixture
def spawn():
    processes = []

    def start(*arguments):
        process, line = rig.spawn(*arguments)
        processes.append(process)
        return process, line

    yield start
    for process in processes:
        process.kill()
        process.wait()
