"""Fits a tagger to PropBank-style data."""

import math
import time

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm
from transformers import AutoModel, AutoTokenizer

from vog import files
from vog.errors import UserError
from vog.language.bio import Argument
from vog.language.propbank import read_examples
from vog.language.tagger import Tagger, batches

PIECES = 768  # in a batch
WARMUP = 0.06  # of all steps
NEW_WEIGHTS_LR = 1e-3


def train_tagger(
    data: str, out: str, encoder: str, epochs: int, lr: float, bf16: bool = False, seed: int = 0
) -> dict[str, float]:
    if epochs < 1 or not 0 < lr < 1 or seed < 0:
        raise UserError("--epochs must be at least 1, --lr between 0 and 1, and --seed at least 0.")
    if files.listdir(out):
        raise UserError(f"{out} is not empty. Give a new folder for the labeller.")
    examples = read_examples(data)
    roles = sorted({span.role for example in examples for frame in example.gold for span in frame} | {"V"})
    torch.manual_seed(seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    tagger = _pretrained(encoder, roles).to(device)
    items = [item for example in examples for item in tagger.items(example.words, example.predicates)]
    labels = [_labels(tagger, frame, len(example.words)) for example in examples for frame in example.gold]

    # Dropout stays off and word embeddings fixed: a few epochs do not overfit, and both are slow on a CPU.
    tagger.eval().encoder.get_input_embeddings().requires_grad_(False)
    new = [*tagger.indicator.parameters(), *tagger.head.parameters()]
    groups = [{"params": tagger.encoder.parameters(), "lr": lr}, {"params": new, "lr": NEW_WEIGHTS_LR}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)

    rng = np.random.default_rng(seed)
    steps = []
    for _ in range(epochs):
        epoch = batches(items, PIECES, jitter=rng.uniform(0, 3, len(items)))
        steps += [epoch[i] for i in rng.permutation(len(epoch))]
    warmup = math.ceil(WARMUP * len(steps))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warmup, 1 - step / len(steps))
    )

    start, losses = time.perf_counter(), []
    for batch in (bar := tqdm(steps, desc="roles train", mininterval=2)):
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            logits = tagger([items[i] for i in batch])
        target = pad_sequence([labels[i] for i in batch], batch_first=True, padding_value=-100)
        loss = cross_entropy(logits.float().flatten(0, 1), target.flatten().to(device))
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(tagger.parameters(), 1.0, foreach=True)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        recent = float(np.mean(losses[-100:]))
        if not math.isfinite(recent):
            raise UserError(f"The loss became {recent}. Lower --lr, now {lr}.")
        bar.set_postfix(loss=recent, refresh=False)
    tagger.save(out)
    return {"frames": len(items), "steps": len(steps), "loss": recent, "seconds": time.perf_counter() - start}


def _pretrained(name: str, roles: list[str]) -> Tagger:
    try:
        # On a CPU, the fused attention's bf16 backward pass alone would take 40% of a step.
        encoder = AutoModel.from_pretrained(
            name,
            dtype=torch.float32,
            use_safetensors=True,
            attn_implementation="eager",
            trust_remote_code=False,
        )
        tokenizer = AutoTokenizer.from_pretrained(name, add_prefix_space=True, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load --encoder {name}. Give a Hugging Face name or folder. {error}"
        ) from None
    if encoder.config.is_encoder_decoder:
        raise UserError(f"--encoder {name} has a decoder. Give a text encoder, such as BERT or RoBERTa.")
    return Tagger(encoder, tokenizer.backend_tokenizer, roles)


def _labels(tagger: Tagger, frame: list[Argument], words: int) -> Tensor:
    labels = torch.zeros(words, dtype=torch.long)
    for role, start, end in frame:
        labels[start:end] = tagger.tags.index(f"I-{role}")
        labels[start] = tagger.tags.index(f"B-{role}")
    return labels
