import contextlib
from typing import Any

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ogas_hpc.domain import Scores, decoder
from ogas_hpc.transport import TransportError
from ogas_hpc.transport.wire import HEARTBEAT, Parser, pack

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
SCORES = pack(Scores(7, np.arange(3), np.ones((3, 2)), np.zeros(3, np.float32)))


def framed(body):
    return len(body).to_bytes(4, "little") + body


@seeded
@given(st.lists(st.text() | st.binary() | st.booleans(), max_size=6), st.integers(1, 40))
def test_messages_survive_any_cutting_of_the_stream(messages, size):
    data, parser = HEARTBEAT.join(map(pack, messages)), Parser(decoder(Any))
    pieces = (data[start : start + size] for start in range(0, len(data), size))
    assert [message for piece in pieces for message in parser.feed(piece)] == messages


@seeded
@given(st.binary() | st.binary().map(framed), st.sampled_from([Any, Scores]))
def test_any_bytes_give_messages_or_a_transport_error(data, kind):
    with contextlib.suppress(TransportError):
        assert len(list(Parser(decoder(kind)).feed(data))) <= len(data) // 5


@seeded
@given(st.dictionaries(st.integers(0, len(SCORES) - 1), st.integers(0, 255), max_size=3))
def test_a_damaged_record_is_refused_or_still_of_its_type(damage):
    data = bytes(damage.get(index, byte) for index, byte in enumerate(SCORES))
    with contextlib.suppress(TransportError):
        for message in Parser(decoder(Scores)).feed(data):
            assert message.units.dtype.kind in "biufc"


@pytest.mark.parametrize(
    "body",
    [b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff", b"\x81\x80\x00", b"\xa1\xff"],
    ids=["nesting", "endless list", "map as key", "not text"],
)
def test_impossible_messages_are_refused(body):
    with pytest.raises(TransportError):
        list(Parser(decoder(Any)).feed(framed(body)))
