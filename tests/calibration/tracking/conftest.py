"""Fixtures of the tracker's tests."""

import cv2
import pytest

from support.room import frames_in


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """OpenCV's threads cost more than they save on pictures this small."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    yield
    cv2.setNumThreads(threads)


@pytest.fixture(scope="session")
def filmed(tmp_path_factory):
    return lambda clip: frames_in(clip.film(tmp_path_factory.mktemp("footage") / "clip.mp4"))
