import os
import socket
import subprocess
import sys

from tests.helpers import ROOT


def on_two_processes(folder, *command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--config_file", ROOT / "examples/accelerate/cpu.yaml", "--main_process_port", str(port)]
    done = subprocess.run(
        [sys.executable, "-m", "accelerate.commands.launch", *options, *command],
        cwd=folder,
        env=os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]
