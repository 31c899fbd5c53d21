"""Frozen DINOv2 features of the CIFAR subsets, computed once and kept in a cache folder."""

import zipfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel

from nidt.files import atomic_path

BACKBONE = "facebook/dinov2-small"
PIXELS = 98
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


@torch.inference_mode()
def embed(archive: zipfile.ZipFile, files: list[str]) -> np.ndarray:
    """Return each image's class token next to the mean of its patch tokens."""
    backbone = AutoModel.from_pretrained(BACKBONE, dtype=torch.bfloat16).eval()
    parts = []
    for start in range(0, len(files), 32):
        images = [
            Image.open(archive.open(name)).convert("RGB").resize((PIXELS, PIXELS), Image.Resampling.BICUBIC)
            for name in files[start : start + 32]
        ]
        pixels = (torch.from_numpy(np.stack(images)) / 255 - MEAN) / STD
        tokens = backbone(pixels.permute(0, 3, 1, 2).bfloat16()).last_hidden_state.float()
        parts.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
    return torch.cat(parts).numpy()


def load(images: Path, cache: Path, name: str) -> dict[str, np.ndarray]:
    """Return the features, labels, class names and test mask of `images/<name>_subset.zip`."""
    cached = cache / f"{name}-{BACKBONE.split('/')[1]}-{PIXELS}.npz"
    if not cached.exists():
        with zipfile.ZipFile(images / f"{name}_subset.zip") as archive:
            files = sorted(file for file in archive.namelist() if file.endswith((".jpg", ".png")))
            features = embed(archive, files)
        classes, labels = np.unique([file.split("/")[1] for file in files], return_inverse=True)
        is_test = np.array([file.startswith("test/") for file in files])
        cache.mkdir(parents=True, exist_ok=True)
        with atomic_path(cached) as temporary:
            np.savez(temporary, features=features, labels=labels, classes=classes, is_test=is_test)
    with np.load(cached) as arrays:
        return dict(arrays)
