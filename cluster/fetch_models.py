"""Download the default models into Hugging Face's cache, and print their folders."""

from huggingface_hub import snapshot_download

from vog.perception.settings import DETECTOR, ENCODER, OUTLINER, REVISIONS

FILES = ["*.json", "*.txt", "*.model", "model.safetensors"]

for name in DETECTOR, ENCODER, OUTLINER:
    print(snapshot_download(name, revision=REVISIONS[name], allow_patterns=FILES))
