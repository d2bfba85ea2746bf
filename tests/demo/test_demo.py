import os
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.command import run_command
from tests.support.servers import free_port, wait_for

ROOT = Path(__file__).parents[2]


def test_from_the_built_wheel_the_demo_shows_drift_and_what_refits_and_retunes_each_gained(tmp_path, capsys):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    console, mqtt = free_port(), free_port()
    code = (
        "from streamproc.cli.main import main; from streamproc.demo import run; run._PLAY_S = 1;"
        f"print(run.__file__); main(['demo', '--console-port', '{console}', '--mqtt-port', '{mqtt}'])"
    )
    log = tmp_path / "log"
    with log.open("wb") as err:
        demo = subprocess.Popen(
            [sys.executable, "-c", code], cwd=tmp_path, stdout=subprocess.PIPE, stderr=err, text=True
        )
    try:
        wait_for(lambda: "reached today" in log.read_text() or demo.poll() is not None, 280, log.read_text)
        config = re.search(r"status -c (\S+)", log.read_text())[1]
        status = run_command(capsys, "status", "-c", config).out
        demo.send_signal(signal.SIGINT)
        summary = demo.communicate(timeout=60)[0]
    finally:
        demo.kill()
    assert demo.returncode == 0, log.read_text()
    assert f":{console}/" in log.read_text() and f"127.0.0.1:{mqtt}" in status
    assert "Old weir" in status and "discharge" in status
    assert re.search(r"mill-pond, .* alarm: do was", summary)
    assert summary.startswith(str(tmp_path))
    assert "Stored 7,560 simulated frames" in summary
    assert re.search(r"town-bridge: error .* re-tuned on day", summary)
    frozen, refitted, tuned = map(float, re.findall(r"(\S+) mg/L with ", summary))
    assert frozen > refitted
    assert tuned < 0.95 * refitted
    assert "drift alarm on day" in summary
    assert re.search(r"^ +◆.*!", log.read_text(), re.MULTILINE)
    assert all(mark in log.read_text() for mark in ("COD", "▲ day"))


def test_the_demo_ends_by_itself_and_leaves_a_real_state_folder_alone(tmp_path):
    environment = os.environ | {"STREAMPROC_STATE_DIR": str(tmp_path / "real"), "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-m", "streamproc", "demo", "--duration", "5s"]
    finished = subprocess.run(
        command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=200
    )
    assert finished.returncode == 0, finished.stderr
    assert "simulated frames" in finished.stdout
    assert list(tmp_path.iterdir()) == []
