"""The report, as Chromium builds it."""

import base64
import re
from xml.etree import ElementTree

from browser import needs_chromium, visit
from fedids_sim.simulation import simulate
from samples import TINY, meters, written


@needs_chromium
def test_in_a_browser_every_chart_is_there_and_names_stay_text(tmp_path):
    name = "<script>document.title='hit'</script> $\\x{$ 攻撃"
    table = meters(900).replace("Flood", name).rename(columns={"Volts": "<img src=x>\x01"})
    simulate(written(tmp_path, [table]), sites=3, partition="solo", settings=TINY).save(tmp_path)
    page, log = visit((tmp_path / "report.html").as_uri())
    assert "<title>fedids report</title>" in page
    assert "&lt;script&gt;" in page
    assert "CONSOLE" not in log, "nothing was blocked, so nothing was asked for"
    pictures = [base64.b64decode(text) for text in re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', page)]
    assert len(pictures) == page.count("<img") == 6
    texts = [text for picture in pictures for text in ElementTree.fromstring(picture).itertext()]
    assert {"ROC", "Calibration", "<img src=x>\\x01", name[:23] + "…"} <= set(texts)
