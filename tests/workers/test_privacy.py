import os
import re
import shutil
import tempfile
from pathlib import Path

from tests.support import needs, run, write_space

SET_BY_THE_PRODUCT = ("RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
WRITES = re.compile(
    r'(?:openat\(AT_FDCWD, "([^"]+)", [^)\n]*O_(?:WRONLY|RDWR|CREAT)'
    r'|(?:mkdir|rename|link)\w*\((?:AT_FDCWD, )?"([^"]+)")'
)


def test_a_local_sweep_has_no_api_server_stays_on_loopback_and_writes_only_where_it_should(data, tmp_path):
    needs(shutil.which("strace"), "strace")
    places = {name: tmp_path / name for name in ("home", "cache", "out", "cwd")}
    places["home"].mkdir()
    places["cwd"].mkdir()
    # Ray's documented way to skip its metadata queries stays, as a net under the remedy that is being tested.
    (places["home"] / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {name: value for name, value in os.environ.items() if name not in SET_BY_THE_PRODUCT}
    environment |= {"HOME": str(places["home"]), "TUNER_CACHE": str(places["cache"]), "PYTHONDONTWRITEBYTECODE": "1"}
    calls = "trace=execve,bind,connect,sendto,sendmsg,sendmmsg,openat,mkdir,mkdirat,rename,renameat,link,linkat"
    strace = ["strace", "-f", "--seccomp-bpf", "-s", "300", "-e", calls, "-o", str(tmp_path / "trace")]
    space = write_space(tmp_path / "s.yaml", trials=2)
    arguments = ["sweep", space, "--data", data, "--out", places["out"], "--subsets", "over", "--workers", 1]
    run(*arguments, prefix=strace, env=environment, cwd=places["cwd"])
    trace = (tmp_path / "trace").read_text(errors="replace")

    programs = "\n".join(re.findall(r"execve\(.*", trace))
    assert "raylet" in programs
    assert "dashboard/dashboard.py" not in programs
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace))
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    written = {Path(opened or made) for opened, made in WRITES.findall(trace)}
    assert any(path.is_relative_to(places["out"]) for path in written)
    allowed = [places["out"], places["cache"], Path(tempfile.gettempdir()), Path("/tmp"), Path("/dev"), Path("/proc")]
    assert not {path for path in written if not any(map(path.is_relative_to, allowed))}
    assert [path.name for path in places["home"].iterdir()] == ["ray_bootstrap_config.yaml"]
    assert not list(places["cwd"].iterdir())
