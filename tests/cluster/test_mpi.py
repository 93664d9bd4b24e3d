import json

from cluster import HERE, ClusterTest, EveryEngine

ARGUMENTS = ["--allow-run-as-root", "--mca", "plm_rsh_agent", str(HERE / "ssh"), "--mca", "oob_tcp_if_include", "lo"]


class OpenMpi(EveryEngine, ClusterTest):
    engine = "mpi"
    launch = f"[mpi]\narguments = {json.dumps(ARGUMENTS)}"
