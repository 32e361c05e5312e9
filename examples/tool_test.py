"""What the tests of the two tools share. Each takes the program's path as its first argument."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


class ToolTest(unittest.TestCase):
    program = None

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(subprocess.run, ["rm", "-rf", self.folder], check=True)

    def start(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        process = subprocess.Popen([self.program, *map(str, arguments)], cwd=self.folder,
                                   env={**os.environ, "no_proxy": "*"}, **options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0):
        """Returns standard output as bytes, and standard error, which must be UTF-8, as text."""
        out, errors = process.communicate(timeout=60)
        self.assertEqual(process.returncode, status, errors)
        self.assertNotIn(b"Sanitizer", errors)
        return out, errors.decode()

    def run_tool(self, *arguments, status=0, **options):
        return self.finish(self.start(*arguments, **options), status)

    def traced_runs(self):
        events = json.loads((self.folder / "trace.json").read_text("utf-8"))["traceEvents"]
        return [event for event in events if event["ph"] == "X"]


def main():
    ToolTest.program = os.path.abspath(sys.argv.pop(1))
    unittest.main()
