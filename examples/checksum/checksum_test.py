import hashlib
import os
import random
import shutil
import signal
import subprocess
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from tool_test import ToolTest, main


def line(name, content):
    return f"{hashlib.sha256(content).hexdigest()}  {name}\n".encode()


class Checksum(ToolTest):
    def write(self, name, content=b""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return line(name, content)

    def test_the_order_is_the_same_at_any_limit(self):
        chance = random.Random(6)
        sizes = [3_000_000, 0, 65535, 65536, 65537] + [chance.randrange(300) for _ in range(200)]
        expected = b"".join(self.write(f"tree/{i // 50}/{i:03}", chance.randbytes(size))
                            for i, size in enumerate(sizes))
        for jobs in 1, 2, 16:
            self.assertEqual(self.run_tool("-q", "-j", jobs, "tree"), (expected, ""))

    @unittest.skipUnless(shutil.which("sha256sum"), "it needs sha256sum")
    def test_sha256sum_accepts_odd_names(self):
        names = ["new\nline", "back\\slash", "ends\r", " space ", "*star", "-", "é", "\x1b[2J",
                 "\\n"]
        if sys.platform != "darwin":  # whose file system takes only UTF-8
            names.append(os.fsdecode(b"\xff"))
        for name in names:
            (self.folder / name).write_bytes(os.fsencode(name))
        for roots in ["."], ["--", *names]:
            out, _ = self.run_tool(*roots)
            checked = subprocess.run(["sha256sum", "--check", "--strict"], input=out,
                                     cwd=self.folder, capture_output=True, check=True)
            self.assertEqual(checked.stdout.count(b": OK\n"), len(names))

    def test_links_pipes_and_empty_directories_in_a_tree_are_left_out(self):
        expected = self.write("tree/file", b"x")
        (self.folder / "tree/empty").mkdir()
        (self.folder / "tree/loop").symlink_to(".")
        (self.folder / "tree/dangling").symlink_to("nowhere")
        os.mkfifo(self.folder / "tree/pipe")
        self.assertEqual(self.run_tool("-q", "tree")[0], expected)
        self.assertEqual(self.run_tool("-q", "tree/empty")[0], b"")
        self.assertEqual(self.run_tool("-q", "tree/loop")[0], line("tree/loop/file", b"x"))

    def test_a_failure_is_named_and_the_rest_still_finish(self):
        expected = self.write("a") + self.write("z")
        out, errors = self.run_tool("a", "gone\x1b", "z", status=1)
        self.assertEqual(out, expected)
        self.assertIn("checksum: gone\\x1b: No such file or directory\n", errors)
        self.assertRegex(errors, r"checksum: 3/3 \(100%\), .*/s, 1 failed, took ")

    def test_a_directory_that_cannot_be_read_is_named(self):
        expected = self.write("tree/z")
        # Permissions would not stop root, but a path too long stops everyone.
        subprocess.run(["mkdir", "-p", "tree/" + "/".join(["d" * 200] * 25)], cwd=self.folder,
                       check=True)
        out, errors = self.run_tool("-q", "tree", status=1)
        self.assertEqual(out, expected)
        self.assertRegex(errors, r"^checksum: tree/[d/]+: File name too long\n$")

    def test_output_that_cannot_be_written_is_a_failure(self):
        self.write("a")
        with open(self.folder / "a", "rb") as read_only:
            self.assertIn("cannot write", self.run_tool("a", stdout=read_only, status=1)[1])

    def test_the_trace_has_a_run_for_each_file(self):
        for name in "abc":
            self.write(f"tree/{name}")
        self.run_tool("--trace", "trace.json", "tree")
        self.assertEqual(len(self.traced_runs()), 3)
        out, errors = self.run_tool("--trace", "gone/trace.json", "tree", status=1)
        self.assertEqual(out, b"")
        self.assertIn("gone/trace.json", errors)

    def test_under_make_it_takes_only_the_job_slots_that_are_free(self):
        expected = b"".join(self.write(f"tree/{i:02}", bytes(300_000)) for i in range(20))
        # The other job keeps the second slot until the tool is done.
        (self.folder / "Makefile").write_text(
            "all: other sums\n"
            "other:\n\t@cat done\n"
            "sums:\n\t+@'$(TOOL)' -q -j8 --trace trace.json tree; : >done\n")
        os.mkfifo(self.folder / "done")
        made = subprocess.run(["make", "-j2", f"TOOL={self.program}"], cwd=self.folder, timeout=60,
                              env={"PATH": os.environ["PATH"]}, capture_output=True, check=True)
        self.assertEqual((made.stdout, made.stderr), (expected, b""))
        runs = sorted((run["ts"], run["ts"] + run["dur"]) for run in self.traced_runs())
        for (_, end), (start, _) in zip(runs, runs[1:]):
            self.assertLessEqual(end, start + 0.01)

    def test_ctrl_c_stops_within_a_file_and_keeps_whole_lines(self):
        expected = self.write("a")
        os.mkfifo(self.folder / "endless")
        process = self.start("-j", 1, "--trace", "trace.json", "a", "endless", "a")
        with self.assertRaises(BrokenPipeError), open(self.folder / "endless", "wb", 0) as endless:
            process.send_signal(signal.SIGINT)
            while True:
                endless.write(bytes(65536))
        out, errors = self.finish(process, 130)
        self.assertEqual(out, expected)
        self.assertIn("checksum: interrupted", errors)
        self.assertEqual(len(self.traced_runs()), 2)


main()
