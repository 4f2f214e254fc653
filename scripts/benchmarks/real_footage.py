"""The real clip for the speed benchmarks: a hand-held walk round a marker, enlarged to 1080p, with a truck on it."""

import json
import shutil
import subprocess
from pathlib import Path

from benchmarks.workspace import Shot, Workspace
from nreal_observer.calibration.geometry.lens import lens_for_picture
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.lens_files.reader import read_lens

WIDTH, HEIGHT, RATE, FRAMES = 1920, 1080, 10, 219
TRUCK_SCALE = 0.04


def real_shot(workspace: Workspace, data: Path, shadow: bool) -> Shot:
    source, clip = data / "footage/handheld", workspace.footage_folder / "handheld-1080.mp4"
    if not clip.exists():
        draft, scaling = clip.with_stem("draft"), f"scale={WIDTH}:{HEIGHT}:out_color_matrix=bt709,format=yuv420p"
        command = ["ffmpeg", "-v", "error", "-y", "-i", str(source / "movie.mp4"), "-an", "-vf", scaling]
        subprocess.run([*command, "-colorspace", "bt709", "-preset", "veryfast", "-crf", "20", str(draft)], check=True)
        draft.rename(clip)
    shutil.copyfile(data / "gltf/CesiumMilkTruck.glb", workspace.folder / "truck.glb")
    scene, lens_file = workspace.folder / "truck.toml", source / "intrinsic.yaml"
    lines = ["[object.Truck]", 'model = "truck.glb"', f"scale = {TRUCK_SCALE}", f"shadow = {json.dumps(shadow)}"]
    scene.write_text("\n".join(lines), encoding="utf-8")
    lens, _ = lens_for_picture(read_lens(str(lens_file)), WIDTH, HEIGHT)
    return Shot(clip, FRAMES, RATE, lens, lens_file, source / "board.toml", scene, "Truck", lambda _: Pose())
