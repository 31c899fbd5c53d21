"""Redraw the README's picture, and paste the same model into docs/page.md: python -m docs.images.make"""

import re
from pathlib import Path

from nidt.cli.commands.demo import demo_estimator, demo_rows
from nidt.cli.scoring import fitted

IMAGES = Path(__file__).parent
PRINTOUT = re.compile(r"(?<=<!-- pasted by docs/images/make.py -->\n```text\n).*?(?=^```)", re.S | re.M)

if __name__ == "__main__":
    model, guide = fitted(demo_estimator(), demo_rows()), IMAGES.parent / "page.md"
    model.plot().savefig(IMAGES / "page.png", dpi=130)
    before, after = PRINTOUT.split(guide.read_text(encoding="utf-8"), maxsplit=1)
    guide.write_text(f"{before}{model.rules()}\n{after}", encoding="utf-8")
    print(model.rules())
