"""The launcher's side of PMI-1, for a world of one process.

MPICH connects two worlds only if a launcher has named them differently. `mpiexec` would, but it
costs two more processes and listens, without authentication, on every interface.
"""

import secrets

from ogas_hpc.transport.errors import TransportError

_FIXED = {
    "init": "response_to_init pmi_version=1 pmi_subversion=1",
    "get_maxes": "maxes kvsname_max=256 keylen_max=64 vallen_max=1024",
    "get_appnum": "appnum appnum=0",
    "get_universe_size": "universe_size size=1",
    "barrier_in": "barrier_out",
    "finalize": "finalize_ack",
}


class Launcher:
    def __init__(self) -> None:
        self._world = f"ogas_{secrets.token_hex(16)}"
        self._values = {"PMI_process_mapping": "(vector,(0,1,1))"}

    def answer(self, request: str) -> str:
        fields = dict(field.partition("=")[::2] for field in request.split())
        match fields:
            case {"cmd": "get_my_kvsname"}:
                return f"cmd=my_kvsname rc=0 kvsname={self._world}\n"
            case {"cmd": "put", "key": key, "value": value}:
                self._values[key] = value
                return "cmd=put_result rc=0\n"
            case {"cmd": "get", "key": key} if key in self._values:
                return f"cmd=get_result rc=0 msg=success value={self._values[key]}\n"
            case {"cmd": "get"}:
                return "cmd=get_result rc=-1 msg=not_found value=unknown\n"
            case {"cmd": command} if command in _FIXED:
                return f"cmd={_FIXED[command]} rc=0\n"
        raise TransportError(f"gave up: {request}")
