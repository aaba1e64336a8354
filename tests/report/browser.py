"""Chromium without a window or a network."""

import json
import os
import re
import shutil
import subprocess

from tests.support import needs

_QUIET = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-sync",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--enable-logging=stderr",
]


def chromium(profile, *arguments):
    needs(shutil.which("chromium"), "Chromium")
    command = ["chromium", *_QUIET, *["--no-sandbox"] * (not os.geteuid()), f"--user-data-dir={profile}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def answer(page, script):
    """What the body of an async function returns, once the page has loaded. Nothing else may reach the console."""
    result = f"JSON.stringify(await (async () => {{{script}}})())"
    probe = f"<script>onload = async () => console.log('heard', {result})</script>"
    (copy := page.with_name("probed.html")).write_text(page.read_text().replace("</body>", f"{probe}</body>"))
    result = chromium(page.parent / "profile", "--virtual-time-budget=5000", "--dump-dom", copy.as_uri())
    # The page's policy turns any request into a console error.
    (message,) = re.findall(r"CONSOLE.*", result.stderr)
    return json.loads(re.search(r'"heard (.*)", source', message)[1])
