"""Regenerates `sharing_pb2.py` and its stub after a change to `sharing.proto`."""

import subprocess

from environment import ROOT, prepare, program

FOLDER = "devices/sharing"

if __name__ == "__main__":
    prepare("dev")
    outputs = [f"{FOLDER}/sharing_pb2.py", f"{FOLDER}/sharing_pb2.pyi"]
    protoc = ["-m", "grpc_tools.protoc", f"-Inreal_observer/{FOLDER}={FOLDER}"]
    scratch = ROOT / "build" / "protobuf"
    scratch.mkdir(parents=True, exist_ok=True)
    written = [f"--python_out={scratch}", f"--pyi_out={scratch}", f"{FOLDER}/sharing.proto"]
    subprocess.run([program("python"), *protoc, *written], cwd=ROOT, check=True)
    for output in outputs:
        (scratch / "nreal_observer" / output).replace(ROOT / output)
    subprocess.run([program("ruff"), "check", "--fix", "--unsafe-fixes", "--quiet", *outputs], cwd=ROOT, check=False)
    subprocess.run([program("ruff"), "format", *outputs], cwd=ROOT, check=True)
