"""A write that fails part-way raises OSError, and leaves the old file."""

import subprocess
import sys

import pytest

SCRIPT = """
import errno, resource, sys
import pymc_samplesize as pss

write, path = getattr(pss.NormalDesign(sigma=1, prior_sd=10).sample_size(pss.VPVC(0.1)), sys.argv[1]), sys.argv[2]
write(path)
size = len(open(path, "rb").read())
open(path, "w").write("old")
for limit in (100, size // 2, size - 200):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        write(path)
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


@pytest.mark.parametrize("method", ["to_netcdf", "report"])
def test_a_full_disk(method, tmp_path):
    pytest.importorskip("resource")
    done = subprocess.run([sys.executable, "-c", SCRIPT, method, tmp_path / "plan"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["EFBIG"] * 3), done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
