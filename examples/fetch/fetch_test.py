import os
import resource
import signal
import sys
import threading
import time
from collections import Counter
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote

sys.path.insert(0, str(Path(__file__).parent.parent))
from tool_test import ToolTest, main


class Site(BaseHTTPRequestHandler):
    """A path's first segment says how to answer. A good answer's body is its path."""

    def do_GET(self):
        seen, host = self.server.seen, self.server.name
        kind, body = self.path.split("/")[1], self.path.encode()
        with seen.changed:
            seen.arrivals.append(time.monotonic())
            seen.visits.append((host, self.path))
            seen.requests[self.path] += 1
            attempt = seen.requests[self.path]
            seen.open.update([host, "all"])
            seen.peak |= seen.open
            seen.changed.notify_all()
            if kind == "held":
                seen.changed.wait_for(lambda: seen.released)
            seen.open.subtract([host, "all"])

        status = {"missing": 404, "broken": 500, "flaky": 503 if attempt < 3 else 200,
                  "moved": 302, "to-file": 302, "nowhere": 302}.get(kind, 200)
        refuses = kind == "busy" or (kind == "busy-once" and attempt == 1)
        if refuses:  # /busy/STATUS/RETRY-AFTER
            status, retry_after = map(unquote, self.path.split("/")[2:])
        self.send_response(int(status))
        if refuses:
            self.send_header("Retry-After", retry_after)
        if kind in ("moved", "to-file"):
            self.send_header("Location", "/new" if kind == "moved" else seen.secret.as_uri())
        self.send_header("Content-Disposition", 'attachment; filename="../escaped"')
        self.send_header("Content-Length", len(body) + (kind in ("cut", "stalled")))
        self.end_headers()
        self.wfile.write(body)
        if kind == "stalled":
            self.rfile.read(1)  # until the client leaves

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def server_bind(self):  # the base class would look up the host's name
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def handle_error(self, *_):  # clients hang up on purpose
        pass


class Fetch(ToolTest):
    def setUp(self):
        super().setUp()
        self.changed = threading.Condition()
        self.requests, self.open, self.peak = Counter(), Counter(), Counter()
        self.arrivals, self.visits, self.released = [], [], False
        self.secret = self.folder / "secret"
        self.site = self.serve("127.0.0.1")

    def serve(self, host):
        server = Server(("127.0.0.1", 0), Site)
        server.seen, server.name = self, host
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"http://{host}:{server.server_address[1]}"

    def listing(self, *urls):
        text = "".join((self.site + url if url.startswith("/") else url) + "\n" for url in urls)
        (self.folder / "list").write_text(text)
        return "list", "-o", "out"

    def saved(self):
        return {path.name: path.read_text() for path in (self.folder / "out").iterdir()}

    def wait_for(self, condition):
        with self.changed:
            self.assertTrue(self.changed.wait_for(condition, 30))

    def release(self):
        with self.changed:
            self.released = True
            self.changed.notify_all()

    def start_held(self, count, soft, hard, **options):
        """Starts `count` jobs, with these limits on open files and no retry to hide a failure."""
        def limit_files():
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))

        return self.start(*self.listing(*(f"/held/{i}" for i in range(count))), "--jobs", count,
                          "--per-host", count, "--retries", 0, preexec_fn=limit_files, **options)

    def test_both_limits_are_reached_and_never_passed(self):
        other = self.serve("localhost")
        urls = [f"{site}/held/{i}" for site in (self.site, other) for i in range(12)]
        process = self.start(*self.listing(*urls), "--jobs", 5, "--per-host", 3)
        self.wait_for(lambda: self.open["all"] >= 5)
        with self.changed:
            # A slow machine can only make this check more lenient.
            self.assertFalse(self.changed.wait_for(lambda: self.open["all"] > 5, 0.2))
            self.assertEqual(self.open, {"all": 5, "127.0.0.1": 3, "localhost": 2})
        self.release()
        self.finish(process)
        self.assertEqual((self.peak["all"], self.peak["127.0.0.1"]), (5, 3))
        self.assertLessEqual(self.peak["localhost"], 3)
        self.assertEqual(len(self.saved()), 24)

    def test_no_request_comes_sooner_than_the_rate_allows_and_retries_count(self):
        began = time.monotonic()
        self.run_tool(*self.listing("/flaky/a", "/b", "/c", "/d", "/e"), "--rate", 3)
        self.assertEqual(len(self.arrivals), 7)
        for index, arrival in enumerate(self.arrivals):
            self.assertGreaterEqual(arrival - began, index // 3)

    def test_failures_are_named_and_leave_no_file_while_the_rest_finish(self):
        (self.folder / "out").mkdir()
        (self.folder / "out/c").write_text("older")
        urls = "/missing/a", "/broken/b", "/cut/c", "/flaky/d", "/moved/e", "/nowhere/f", "no\x1burl"
        _, errors = self.run_tool(*self.listing(*urls), "--trace", "trace.json", status=1)
        self.assertEqual(self.saved(), {"c": "older", "d": "/flaky/d", "e": "/new"})
        self.assertEqual([self.requests[url] for url in urls], [1, 3, 3, 3, 1, 1, 0])
        for message in ("/missing/a: HTTP 404", "/broken/b: HTTP 500", "/cut/c: Transferred a part",
                        "/nowhere/f: HTTP 302", "no\\x1burl: not a URL", "6/6 (100%)", "4 failed"):
            self.assertIn(message, errors)
        runs = Counter(run["name"] for run in self.traced_runs())
        self.assertEqual(runs[self.site + "/flaky/d"], 3)

    def test_a_stalled_download_times_out_and_is_tried_again(self):
        _, errors = self.run_tool(*self.listing("/stalled/a"), "--timeout", 0.5, "--retries", 1,
                                  "--trace", "trace.json", status=1)
        self.assertIn("/stalled/a: timed out", errors)
        self.assertEqual([run["args"]["outcome"] for run in self.traced_runs()],
                         ["retried", "failed"])
        self.assertEqual(self.saved(), {})

    def test_no_url_reaches_a_file_outside_the_folder(self):
        self.secret.write_text("secret")
        (self.folder / "out").mkdir()
        (self.folder / "out/link").symlink_to(self.secret)
        self.run_tool(*self.listing("/../../up", "/..%2fencoded", "/a/..", "/q?to=/../x", "/link",
                                    "/to-file/r", self.secret.as_uri()), status=1)
        self.assertEqual(set(self.saved()), {"up", "..%2fencoded", "index.html", "q", "link"})
        self.assertEqual({path.name for path in self.folder.iterdir()}, {"list", "out", "secret"})
        self.assertEqual(self.secret.read_text(), "secret")

    def test_urls_with_the_same_name_do_not_replace_each_other(self):
        self.run_tool(*self.listing("/a/f", "/f.1", "/b/f", "/c/f"))
        self.assertEqual(self.saved(), {"f": "/a/f", "f.1": "/f.1", "f.2": "/b/f", "f.3": "/c/f"})

    def test_more_jobs_than_open_files_allow_lose_no_url(self):
        process = self.start_held(400, 1024, 1024)
        self.wait_for(lambda: self.open["all"] >= 100)
        self.release()
        self.assertRegex(self.finish(process)[1], r"\(ulimit -n\) allows only 1\d\d at once")
        self.assertLessEqual(self.peak["all"], 128)
        self.assertEqual(len(self.saved()), 400)

    def test_inherited_files_count_against_the_limit(self):
        inherited = [os.open(os.devnull, os.O_RDONLY) for _ in range(100)]
        for descriptor in inherited:
            self.addCleanup(os.close, descriptor)
        self.release()
        process = self.start_held(20, 128, 128, pass_fds=inherited)
        self.assertRegex(self.finish(process)[1], "allows only [12] at once")
        self.assertEqual(len(self.saved()), 20)

    def test_a_low_soft_limit_on_open_files_is_raised(self):
        process = self.start_held(50, 32, 1024)
        self.wait_for(lambda: self.open["all"] == 50)
        self.release()
        self.assertNotIn("ulimit", self.finish(process)[1])

    def test_long_names_are_cut_between_characters_and_stay_apart(self):
        escaped, fits = quote("語" * 40), "f" * 255
        self.run_tool(*self.listing(f"/{escaped}1.tar.gz", f"/{escaped}2.tar.gz", f"/a/{fits}",
                                    f"/b/{fits}", "/" + "é" * 200, "/" + "." * 300))
        saved = self.saved()
        self.assertEqual(set(saved), {escaped[:246] + ".tar.gz", escaped[:246] + ".tar.gz.1", fits,
                                      fits[:253] + ".1", "é" * 127, "." * 255})
        self.assertEqual(saved[escaped[:246] + ".tar.gz.1"], f"/{escaped}2.tar.gz")

    def test_a_name_that_cannot_be_saved_fails_before_its_request(self):
        (self.folder / "out/taken").mkdir(parents=True)
        _, errors = self.run_tool(*self.listing("/taken", "/free"), status=1)
        self.assertIn("/taken: cannot save the file: Is a directory", errors)
        self.assertEqual(self.requests, {"/free": 1})

    def test_spaces_and_other_letters_are_escaped_once(self):
        self.run_tool(*self.listing("/my docs/a b.txt", "/c%20d e%2Ff", "/q+?x=1 2&y=%2B+#y z",
                                    "/é ü"))
        saved = self.saved()
        self.assertEqual(saved.pop("é ü").upper(), "/%C3%A9%20%C3%BC")
        self.assertEqual(saved, {"a b.txt": "/my%20docs/a%20b.txt", "c%20d e%2Ff": "/c%20d%20e%2Ff",
                                 "q+": "/q+?x=1+2&y=%2B+"})

    def test_a_space_before_the_path_is_refused(self):
        urls = self.site + " /a", self.site.replace("//", "// ") + "/b"
        _, errors = self.run_tool(*self.listing(*urls), status=1)
        self.assertEqual(errors.count("not a URL"), 2)
        self.assertEqual(self.requests, {})

    def test_retry_after_is_read_from_a_429_or_503(self):
        past, future = (quote(formatdate(time.time() + s, usegmt=True)) for s in (-3600, 3600))
        expected = {"429/7": "HTTP 429, retry after 7 s", "503/120": "HTTP 503, retry after 120 s",
                    f"503/{future}": r"HTTP 503, retry after 3\d\d\d s", f"429/{past}": "HTTP 429",
                    "429/soon": "HTTP 429", "429/-5": "HTTP 429", "500/7": "HTTP 500"}
        for answer, message in expected.items():
            _, errors = self.run_tool("-q", *self.listing("/busy/" + answer), "--retries", 0,
                                      status=1)
            self.assertRegex(errors, f": {message}$")

    def test_retry_after_holds_back_every_url_of_its_host(self):
        self.run_tool(*self.listing("/busy-once/429/1", "/a", "/b"), "--per-host", 1)
        self.assertEqual([path for _, path in self.visits], ["/busy-once/429/1"] * 2 + ["/a", "/b"])
        self.assertGreaterEqual(self.arrivals[1] - self.arrivals[0], 1)
        self.assertEqual(set(self.saved()), {"1", "a", "b"})

    def test_retry_after_counts_when_no_retry_is_left(self):
        self.run_tool(*self.listing("/busy/503/1", "/a"), "--jobs", 1, "--retries", 0, status=1)
        self.assertGreaterEqual(self.arrivals[1] - self.arrivals[0], 1)
        self.assertEqual(self.saved(), {"a": "/a"})

    def test_a_retry_after_of_years_is_cut_to_max_wait(self):
        self.run_tool(*self.listing("/busy-once/503/999999999"), "--max-wait", 1)
        self.assertGreaterEqual(self.arrivals[1] - self.arrivals[0], 1)
        self.assertEqual(set(self.saved()), {"999999999"})

    def test_a_host_that_must_wait_holds_up_neither_other_hosts_nor_ctrl_c(self):
        other = self.serve("localhost")
        for first, options in ("/busy/429/200", []), ("/first", ["--delay", 200]):
            self.visits.clear()
            process = self.start(*self.listing(first, "/a", other + "/b"), "--jobs", 1, *options)
            self.wait_for(lambda: len(self.visits) >= 2)
            process.send_signal(signal.SIGINT)
            self.finish(process, 130)
            self.assertEqual(self.visits, [("127.0.0.1", first), ("localhost", "/b")])

    def test_no_request_comes_sooner_than_the_delay_allows_and_retries_count(self):
        began = time.monotonic()
        self.run_tool(*self.listing("/flaky/a", "/b", "/c"), "--delay", 0.3)
        self.assertEqual(len(self.arrivals), 5)
        for index, arrival in enumerate(self.arrivals):
            self.assertGreaterEqual(arrival - began, index * 0.3)

    def test_a_negative_delay_or_wait_is_refused_by_name(self):
        for option in "--delay", "--max-wait":
            self.assertIn(option, self.run_tool(*self.listing("/a"), option + "=-1", status=105)[1])
        self.assertEqual(self.requests, {})

    def test_untidy_lists_read_like_clean_ones(self):
        for form in "\ufeff{}\r\n\r\n{}\r\n", "{}\r{}", "\n# note\n  {}\t\n \n\ufeff{}":
            self.requests.clear()
            (self.folder / "list").write_bytes(form.format(self.site + "/a", self.site + "/b").encode())
            self.assertEqual(self.run_tool("-q", "list", "-o", "out"), (b"", ""))
            self.assertEqual(self.requests, {"/a": 1, "/b": 1})

    def test_a_list_in_utf_16_is_refused_with_the_remedy(self):
        (self.folder / "list").write_text(self.site + "/a\n", "utf-16")
        self.assertIn("save it as UTF-8", self.run_tool("list", status=1)[1])

    def test_ctrl_c_keeps_what_is_whole_and_starts_no_more(self):
        process = self.start(*self.listing("/a", "/stalled/b", "/c"), "--jobs", 1)
        self.wait_for(lambda: self.requests["/stalled/b"])
        process.send_signal(signal.SIGINT)
        self.assertIn("fetch: interrupted", self.finish(process, 130)[1])
        self.assertEqual(self.saved(), {"a": "/a"})
        self.assertEqual(self.requests, {"/a": 1, "/stalled/b": 1})


main()
