import json
import os
import platform
import shutil
from collections import Counter

from cluster import HERE, ONPAR, ClusterTest, EveryEngine, script

ARGUMENTS = ["--allow-run-as-root", "--mca", "plm_rsh_agent", str(HERE / "ssh"), "--mca", "oob_tcp_if_include", "lo"]


class OpenMpi(EveryEngine, ClusterTest):
    engine = "mpi"
    launch = f"[mpi]\narguments = {json.dumps(ARGUMENTS)}"

    def spoil_launches(self, failures, here="/proc/none", on_the_node="/tmp"):
        """Has the real Open MPI put its session folders there, for the first launches of each order to a node."""
        wrapper = f"""
            for order; do :; done # The last argument.
            launch="$(printf '%s\\n' "$@" | grep -x -m 1 'n[12]') $order"
            printf '%s\\n' "$launch" >>{self.folder}/launches
            if [ "$(grep -c -x -F "$launch" {self.folder}/launches)" -le {failures} ]; then
              export OMPI_MCA_orte_local_tmpdir_base={here} TMPDIR={on_the_node}
            fi
            exec {shutil.which("mpirun")} "$@"
        """
        script(self.folder / "mpirun", wrapper)
        self.variables["PATH"] = f"{self.folder}:{os.environ['PATH']}"

    def tries(self):
        """For each order to a node. The real race can add one."""
        return Counter((self.folder / "launches").read_text().splitlines())

    def test_a_lost_session_folder_costs_no_node_and_no_architecture(self):
        self.spoil_launches(1)
        binaries = f'binary = {{ {platform.machine()} = "{ONPAR}" }}'
        self.assert_alarms(self.accept(self.short_audit, cluster=binaries))
        self.assertIn("n2 -m", self.tries())
        self.assertEqual(min(self.tries().values()), 2)

    def test_a_session_folder_lost_on_the_node_costs_no_node(self):
        self.spoil_launches(1, here=self.folder, on_the_node="/proc/none")
        self.assert_alarms(self.accept(self.short_audit))
        self.assertEqual(min(self.tries().values()), 2)

    def test_a_session_folder_that_is_never_made_is_reported(self):
        self.spoil_launches(100)
        result = self.accept(self.short_audit)
        self.assert_alarms(result, "unknown accept.node-lost n1 and n2", "unknown accept.not-run")
        self.assertEqual(set(self.tries().values()), {4})
        self.assertIn("orte_session_dir failed", self.errors)
