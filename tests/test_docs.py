"""Every Python sample in the manual runs as written. The samples of one page share a namespace."""

import re
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
SAMPLES = {
    page.name: samples
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (samples := re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL))
}


@pytest.mark.parametrize("page", SAMPLES)
def test_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, sample in enumerate(SAMPLES[page], 1):
        exec(compile(sample, f"{page}, sample {number}", "exec"), namespace)
    pyplot.close("all")
