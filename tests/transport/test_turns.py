from contextlib import ExitStack, closing

import numpy as np

from ogas_hpc.buffer import Buffer
from ogas_hpc.domain import Assignment, encode
from ogas_hpc.transport import FrameServer, Link, turns
from ogas_hpc.transport.frames import HEADER, KEPT, Goodbye, Hello, Kind, Opening, Welcome
from ogas_hpc.transport.handshake import connect
from tests.buffer.helpers import FRAME, SHAPE, attempt, campaign
from tests.transport import rig


def test_in_a_crowd_a_sender_that_stalls_or_lacks_room_holds_up_no_other(monkeypatch):
    monkeypatch.setattr(turns, "_CROWD", 0)
    settings, kept = campaign(FRAME, window=1, tables={"cluster": {"heartbeat": 600}}), []
    buffer = Buffer(settings, 1, 0, lambda name, _: kept.append(name))
    with ExitStack() as stack:
        server = FrameServer(buffer, "127.0.0.1", rig.CREDENTIALS, settings.cluster)
        stack.callback(server.close)

        def send(of, rest):
            heard = Welcome | Goodbye
            link = Link.connect(rig.address(server.port), rig.CREDENTIALS, heard, 600)
            stack.enter_context(closing(link)).send(Hello(mpi=False))
            welcome, opening = link.receive(), encode(Opening(Assignment(of, np.zeros(1)), SHAPE))
            data = stack.enter_context(connect(rig.address(welcome.port), rig.CREDENTIALS))
            opened = HEADER.pack(Kind.OPEN, 0, len(opening)) + opening
            data.sendall(welcome.ticket + opened + HEADER.pack(Kind.BLOCK, 0, 1) + rest)
            return data

        send(attempt(0), bytes(FRAME // 2))
        rig.until(lambda: buffer.fill().bytes)
        send(attempt(1), bytes(FRAME))
        rig.until(lambda: buffer._waiting)
        whole = bytes(FRAME) + HEADER.pack(Kind.FINISH, 0, 0)
        data = send(attempt(0, purpose="validation"), whole)
        data.settimeout(240)
        assert data.recv(1) == KEPT
    assert kept == ["validation"]
