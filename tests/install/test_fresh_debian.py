"""The README's two commands on a Debian 12 that has nothing but debootstrap's minimum, as root and as a user.

$SAMEBITS_FRESH_TESTS holds arguments that narrow `scripts/test` there.
"""

import os
import re
import shutil
from pathlib import Path

from systems import bootstrap_debian, call_inside, needs_root
from tests.installation import call

pytestmark = needs_root

README = (Path(__file__).resolve().parents[2] / "README.md").read_text()
AUDIT, TEST = (line.split("#")[0] for line in re.search(r"```sh\n(.*?)```", README, re.DOTALL)[1].splitlines())


class System:
    def __init__(self, folder):
        self.folder = folder
        self.cache = call("ccache", "--get-config", "cache_dir").strip() if shutil.which("ccache") else ""
        bootstrap_debian(folder, *(["ccache"] if self.cache else []))
        settings = call("apt-config", "dump", "Acquire::http", "Acquire::Check-Date", "Acquire::Check-Valid-Until")
        (folder / "etc/apt/apt.conf.d/50host").write_text(settings)
        (folder / "var/cache/ccache").mkdir()
        self.run("root", "useradd --create-home user", home="/")

    def run(self, user, line, status=0, home=None):
        """Runs a line in the user's checkout; gives both its outputs."""
        home = home or f"/home/{user}"
        variables = {
            "HOME": home,
            "PATH": "/usr/sbin:/usr/bin" if user == "root" else "/usr/bin",
            "SAMEBITS_MESON_OPTIONS": os.environ.get("SAMEBITS_MESON_OPTIONS", ""),
            "LANG": "C.UTF-8",  # part of ccache's key
            "CCACHE_DIR": "/var/cache/ccache",
            "CCACHE_BASEDIR": f"{home}/samebits",
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_TEMPDIR": f"{home}/.ccache",
            "CCACHE_NOREADONLY" if user == "root" else "CCACHE_READONLY": "1",
        }
        inside = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups", "env", "-i"]
        inside += [f"{name}={value}" for name, value in variables.items()]
        inside += ["bash", "-c", f"exec 2>&1; cd ~; [[ ! -d samebits ]] || cd samebits; {line}"]
        output = call_inside(self.folder, *inside, status=status, ccache=self.cache)
        print(f"{user}$ {line}\n{output}")
        return output


def test_readme(tmp_path, copy_sources):
    system = System(tmp_path / "debian")
    for user in ("root", "user"):
        copy_sources(system.folder / "home" / user / "samebits")
    system.run("root", "chown -R user: /home/user")

    for line, status in ((AUDIT, 3), (TEST, 127)):
        *_, reason, advice = system.run("user", line, status).splitlines()
        assert "Have root run this line" in reason
        assert re.fullmatch(r"apt-get update && apt-get install .* meson .*", advice)

    for user in ("root", "user"):
        assert "shared_key.lua:8: error: seed-reuse" in system.run(user, AUDIT, status=1)

    system.run("root", "apt-get install -y --no-install-recommends sudo")
    system.run("root", "echo 'user ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/user")
    assert " passed" in system.run("user", f"{TEST} {os.environ.get('SAMEBITS_FRESH_TESTS', '')}")
    shutil.rmtree(system.folder)  # over a gigabyte
