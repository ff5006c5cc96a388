"""Makes small systems in folders, and runs commands in them. Both need root."""

import os

import pytest
from tests.installation import call

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root")

ENTER = """
    mount -t proc proc proc && mount --rbind /dev dev && mount --rbind /sys sys
    [ -z "$0" ] || mount --bind "$0" var/cache/ccache
    exec chroot . "$@"
"""


def bootstrap_debian(folder, *packages):
    """Debian 12 with debootstrap's minimum and these packages."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Codename: bookworm"]
    mirror = call(*query).split()[:1]  # this machine's, or else debootstrap's own
    extra = [f"--include={','.join(packages)}"] if packages else []
    call("debootstrap", "--variant=minbase", *extra, "bookworm", folder, *mirror)


def call_inside(folder, *line, status=0, ccache="", network=True):
    """The line gets namespaces of its own, so that no mount and no process outlives it."""
    namespaces = ["unshare", "--mount", "--pid", "--fork", "--kill-child", *([] if network else ["--net"])]
    return call(*namespaces, "sh", "-ec", ENTER, ccache, *line, cwd=folder, status=status, input="")
