"""Recording from a real PortAudio stream. A PulseAudio server that the test starts stands in for the microphone."""

import os
import shutil
import subprocess

import numpy as np
import pytest

from support.service import wait_until
from support.video import ffmpeg, sound_of


@pytest.fixture
def humming(tmp_path):
    """Yields the environment in which the default microphone hears 440 Hz."""
    if not shutil.which("pulseaudio"):
        pytest.skip("pulseaudio is not installed")
    socket = tmp_path / "pulse"
    (tmp_path / ".asoundrc").write_text("pcm.!default { type pulse }\nctl.!default { type pulse }\n")
    env = {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path), "PULSE_SERVER": f"unix:{socket}.sock"}
    modules = [f"module-native-protocol-unix socket={socket}.sock auth-anonymous=1", "module-sine-source frequency=440"]
    command = [
        "pulseaudio",
        "-n",
        "--exit-idle-time=-1",
        "--use-pid-file=no",
        *(f"--load={module}" for module in modules),
    ]
    with subprocess.Popen(command, env=os.environ | env, stderr=subprocess.DEVNULL) as server:
        wait_until(socket.with_suffix(".sock").exists)
        yield env
        server.terminate()


@pytest.mark.realtime
@pytest.mark.slow
def test_a_laptop_microphone_is_recorded_beside_the_picture(start, humming, tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc=s=160x120:d=3", tmp_path / "in.mp4")
    start("serve", "--camera", "in.mp4", "--microphone", "default", "--record", "out.mp4", env=humming).finish()
    sound = sound_of(tmp_path / "out.mp4")
    assert len(sound) / 48_000 == pytest.approx(3, abs=0.25)
    assert np.argmax(np.abs(np.fft.rfft(sound[48_000:96_000]))) == pytest.approx(440, abs=5)
    assert sound[48_000:96_000].std() > 0.1
    assert "--microphone nonesuch cannot be opened" in start("serve", "--microphone", "nonesuch", env=humming).error()
