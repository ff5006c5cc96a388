"""The tests on a real GPU, for `scripts/test --gpu`. They need only the command and this Python, so no pytest.

A comment `# fault RULE: CODE` in a program is a fault that is planted for one audit. The races are the GPU's own.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
FAULT = re.compile(r"# fault ([a-z-]+): ")
ENVIRONMENT = {**os.environ, "CUBLAS_WORKSPACE_CONFIG": ":4096:8", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
HAS_GPU = "import torch, jax; assert torch.cuda.is_available() and jax.default_backend() == 'gpu'"


class OnGpu(unittest.TestCase):
    def start(self, *command):
        return subprocess.run(command, cwd=self.folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=240)

    def samebits(self, command, *arguments):
        done = self.start(Path(os.environ["SAMEBITS"]).resolve(), command, "--format=json", *arguments)
        self.assertTrue(done.stdout, done.stderr)
        return json.loads(done.stdout)

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def audit(self, name, *options, planted=False):
        source = (HERE / "programs" / f"{name}.py").read_text()
        (self.folder / "train.py").write_text(FAULT.sub("", source) if planted else source)
        (report,) = self.samebits("audit", f"--python={sys.executable}", *options, "train.py")["targets"]
        self.assertNotIn("recorder failed", json.dumps(report["not_checked"]))
        return report, [finding for finding in report["findings"] if finding["severity"] != "note"]

    def assert_clean(self, name, *options):
        report, alarms = self.audit(name, *options)
        self.assertEqual((report["verdict"], alarms), ("clean", []), json.dumps(report, indent=1))
        return report

    def check(self, name, *options):
        """The program is clean, and its planted fault is found at a marked line."""
        self.assert_clean(name, *options)
        lines = (HERE / "programs" / f"{name}.py").read_text().splitlines()
        marked = {number for number, line in enumerate(lines, 1) if FAULT.search(line) or line.endswith("# here")}
        report, alarms = self.audit(name, *options, planted=True)
        self.assertEqual([one["rule"] for one in alarms], FAULT.findall("\n".join(lines)), json.dumps(report, indent=1))
        self.assertIn(alarms[0]["location"]["line"], marked)
        return alarms[0]

    def check_race(self, name):
        finding = self.check(name, "--vary=rerun", "--capsules=out")
        outcome = self.samebits("capsule", finding["evidence"]["capsule"], f"--python={sys.executable}")
        self.assertEqual(outcome["verdict"], "shown")

    def test_atomics_in_index_add(self):
        self.check_race("index_add")

    def test_atomics_in_attentions_backward(self):
        self.check_race("attention")

    def test_a_generator_that_is_seeded_in_the_loop(self):
        self.check("generators", "--vary=none")

    def test_an_unseeded_generator(self):
        self.check("unseeded", "--vary=rerun")

    def test_a_cuda_graph(self):
        self.check("graph", "--vary=none")

    def test_a_resume_without_cudas_generator(self):
        finding = self.check("resume", "--vary=resume", "--resume-at=3")
        self.assertRegex(finding["fix"], r"torch\.cuda\.set_rng_state\(saved\[.generator.\]\)")

    def test_graphs_of_torch_compile_and_copies_that_do_not_block(self):
        self.assert_clean("reduce_overhead", "--vary=rerun")

    def test_a_jax_key_that_does_not_advance(self):
        self.check("jax_keys", "--vary=none")

    def test_a_transformer_is_clean(self):
        self.assert_clean("transformer", "--vary=rerun,memory-fill,recording")

    def test_the_cpu_differs_only_by_rounding(self):
        report = self.assert_clean("transformer", "--vary=device", "--max-steps=3")
        self.assertEqual([run["device"].partition(":")[0] for run in report["runs"]], ["cuda", "cpu"])

    def test_each_opencl_device_gives_the_cpus_bits(self):
        listed = self.start(Path(os.environ["SAMEBITS"]).resolve(), "devices").stdout
        devices = re.findall(r"^opencl:\d+", listed, re.MULTILINE)
        if not devices:
            self.skipTest("this machine has no OpenCL driver")
        for scenario in sorted((HERE.parent.parent / "scenarios" / "models").glob("*.lua")):
            options = ["--numerics=reproducible", "--max-steps=3", scenario]
            digests = {one: self.samebits("run", f"--device={one}", *options)["digest"] for one in ("cpu", *devices)}
            self.assertEqual(len(set(digests.values())), 1, f"{scenario.name}: {digests}")

    def print_cost(self):
        program = HERE / "programs" / "transformer.py"
        plain = self.start("env", "SAMEBITS_PARAM_SIZE=large", sys.executable, program)
        recorded = self.start(os.environ["SAMEBITS"], "run", "--param=size=large", "--", sys.executable, program)
        seconds = [float(re.findall(r"seconds (\S+)", done.stdout)[0]) for done in (plain, recorded)]
        plain, recorded = seconds
        print(f"a step takes {plain * 1000:.0f} ms, and {recorded / plain:.2f} times that with every op recorded")


def main():
    if subprocess.run([sys.executable, "-c", HAS_GPU], env=ENVIRONMENT, capture_output=True).returncode:
        sys.exit(f"no GPU: {sys.executable} lacks PyTorch or JAX for CUDA, or they find no device")
    passed = unittest.main(exit=False, verbosity=2).result.wasSuccessful()
    benchmark = OnGpu()
    benchmark.setUp()
    benchmark.print_cost()
    benchmark.doCleanups()
    sys.exit(not passed)


if __name__ == "__main__":
    main()
