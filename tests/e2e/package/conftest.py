# SPDX-License-Identifier: Apache-2.0
"""The packages, which are built once for the tests of this folder."""

import subprocess

import pytest
from kernel import debian_kernel
from machines import ROOT


@pytest.fixture(scope="session")
def packages(work):
    make = f"make -s BUILD={work}/packaging KDIR={debian_kernel('cloud').build_tree}"
    script = f"""export DEB_BUILD_OPTIONS=parallel=$(nproc)
        {make} deb rpm module-deb module-rpm; tools/install-deps installs
        {make} -j$(nproc) bundle"""
    subprocess.run(["bash", "-ec", script], cwd=ROOT, check=True)
    return work / "packaging/packages"
