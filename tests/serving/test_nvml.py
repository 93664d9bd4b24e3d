"""The sampling of local GPUs, against a stand-in for NVML."""

import subprocess
import tempfile
import unittest

from calls import result, small_server

LIBRARY = """
#include <string.h>
#include <unistd.h>
static int calls;
extern "C" {
int nvmlInit_v2() { if (++calls == HANGS_AT) sleep(60); return 0; }
int nvmlSystemGetDriverVersion(char* text, unsigned) { strcpy(text, "580.1"); return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long* device) { *device = index + 1; return 0; }
int nvmlDeviceGetName(long, char* text, unsigned) { strcpy(text, "Stand-in"); return 0; }
int nvmlDeviceGetClockInfo(long, unsigned, unsigned* mhz) { *mhz = 1410; return 0; }
int nvmlDeviceGetUtilizationRates(long device, unsigned* rates) { rates[0] = device == 1 ? 97 : 0; return 0; }
int nvmlDeviceGetCurrentClocksEventReasons(long, unsigned long* reasons) { *reasons = 4; return 0; }
}
"""


class NvmlTest(unittest.TestCase):
    def run_with_library(self, hangs_at):
        with tempfile.TemporaryDirectory() as folder, small_server() as port:
            command = [
                "c++",
                "-shared",
                "-fPIC",
                f"-DHANGS_AT={hangs_at}",
                "-xc++",
                "-",
                "-o",
                f"{folder}/libnvidia-ml.so.1",
            ]
            subprocess.run(command, input=LIBRARY, text=True, check=True)
            return result(f"127.0.0.1:{port}", "--requests", 15, LD_LIBRARY_PATH=folder)

    def test_the_working_gpu_is_found_at_its_power_limit(self):
        document = self.run_with_library(hangs_at=0)
        gpus = document["load"]["gpus"]
        self.assertEqual(
            (gpus["count"], gpus["busy_share"], gpus["sm_mhz"], gpus["power_capped_share"]), (1, 0.97, 1410, 1)
        )
        self.assertEqual((document["environment"]["chip"], document["environment"]["driver"]), ("Stand-in", "580.1"))

    def test_a_driver_that_hangs_costs_only_its_own_figures(self):
        document = self.run_with_library(hangs_at=3)
        self.assertEqual((document["load"]["succeeded"], document["load"]["gpus"]), (15, None))
        self.assertIn(("load.signals", "NVML"), [(each["id"], each["subject"]) for each in document["findings"]])
