import signal
import subprocess
import sys

import pytest

DYING = """
import resource, signal, sys
from dsh.machine import disk
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
disk.replace(sys.argv[1], bytes(1000))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
@pytest.mark.parametrize("name", ["old", "new"])
def test_dying_in_a_write_leaves_the_folder_as_it_was(tmp_path, name):
    (tmp_path / "old").write_text("before")
    done = subprocess.run([sys.executable, "-c", DYING, tmp_path / name], check=False)
    assert done.returncode == -signal.SIGXFSZ
    assert {it.name: it.read_text() for it in tmp_path.iterdir()} == {"old": "before"}
