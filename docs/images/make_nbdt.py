"""Draw the picture in the guide to neural-backed trees again: python -m docs.images.make_nbdt"""

import io
from pathlib import Path

from matplotlib.cbook import get_sample_data
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification

from nidt.nbdt import NBDT

MODEL, MARGIN = "microsoft/resnet-50", 30

if __name__ == "__main__":
    photo = Image.open(get_sample_data("grace_hopper.jpg"))
    tree = NBDT(AutoModelForImageClassification.from_pretrained(MODEL), rule="logsumexp").name_nodes()
    (explanation,) = tree.explain(**AutoImageProcessor.from_pretrained(MODEL)(photo, return_tensors="pt"))
    explanation.plot().savefig(drawn := io.BytesIO(), format="png", dpi=100)
    path = Image.open(drawn)
    photo.thumbnail((240, 280))
    page = Image.new("RGB", (photo.width + path.width + 2 * MARGIN, path.height), "white")
    page.paste(photo, (MARGIN, MARGIN))
    page.paste(path, (photo.width + 2 * MARGIN, 0))
    page.quantize(256, Image.Quantize.FASTOCTREE).save(Path(__file__).with_name("nbdt.png"), optimize=True)
