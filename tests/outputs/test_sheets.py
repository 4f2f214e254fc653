import cv2
import numpy as np
import pypdfium2
import pytest

PX_PER_CM = 50


@pytest.mark.parametrize(("paper", "size_cm"), [("a4", (21, 29.7)), ("letter", (21.59, 27.94))])
def test_each_printed_sheet_has_its_marker_upright_centred_and_16_cm_wide(start, tmp_path, paper, size_cm):
    start("board", "--out", "anchor.pdf", "--paper", paper).finish()
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50))
    pages = [page.render(PX_PER_CM * 2.54 / 72).to_numpy() for page in pypdfium2.PdfDocument(tmp_path / "anchor.pdf")]
    assert len(pages) == 4
    for marker, page in enumerate(pages):
        corners, ids, _ = detector.detectMarkers(page)
        assert np.ravel(ids).tolist() == [marker]
        expected = np.array([(-8, -8), (8, -8), (8, 8), (-8, 8)]) + np.array(size_cm) / 2
        assert np.reshape(corners, (4, 2)) / PX_PER_CM == pytest.approx(expected, abs=0.04)
        margin = PX_PER_CM * 4 // 10  # printers cannot reach the paper's edge
        assert (page < 255).sum() == (page[margin:-margin, margin:-margin] < 255).sum()


def test_it_replaces_its_own_sheets_but_no_other_pdf(start, write):
    thesis = write("thesis.pdf", "%PDF precious")
    assert "--force" in start("board", "--out", thesis).error()
    assert thesis.read_text() == "%PDF precious"
    for _ in range(2):
        start("board").finish()
