import re
from pathlib import Path

import pytest

from napari_fewshot.methods import METHODS

DOCS = Path(__file__).parents[1] / "docs"


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(encoding="utf-8"), re.DOTALL):
        exec(example, names)
    assert names["found"][128, 128] == 1


@pytest.mark.parametrize("method", METHODS)
def test_every_option_is_documented(method):
    text = "".join((DOCS / page).read_text(encoding="utf-8") for page in (f"{method}.md", "weights.md"))
    assert [name for name in METHODS[method].settings.model_fields if f"| `{name}` |" not in text] == []
