"""The model of paper 3.2. With no transformer it is ImgGrnd, with the first VidGrnd, with both VOGNet.

Axes: B queries, C clips, F frames, P proposals, K role slots, R scored roles, and after a strategy has
placed the clips, T frames of N proposals.
"""

from itertools import repeat
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vog.config import ModelConfig
from vog.data.batch import Batch
from vog.data.schema import Layout
from vog.data.strategies import is_joined, to_clips, to_frames, to_scenes
from vog.data.vocabulary import ROLE_NAMES
from vog.model.detections import phrase_width
from vog.model.lstm import run_bilstm
from vog.model.ops import Linear, dropout, linear, recomputed, take
from vog.model.prior import Prior
from vog.model.transformer import MultiModalTransformer, ObjectTransformer

BLOCK_PROPOSALS = 400


class Logits(NamedTuple):
    roles: Tensor  # [R, C, F, P]
    verbs: Tensor | None  # [B, C], where the clips are seen separately and the model has a verb score


class Classifier(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.hidden, self.logit = Linear(width, hidden), Linear(hidden, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.logit(self.hidden(x).relu()).squeeze(-1)

    def pairs(self, objects: Tensor, roles: Tensor, query: Tensor) -> Tensor:
        """The logits [R, T, N] of [proposal | role] pairs, without making the pairs."""
        of_objects, of_roles = self.hidden.weight.split([objects.shape[-1], roles.shape[-1]], 1)
        hidden = take(linear(objects, of_objects), query)
        hidden = hidden + linear(roles, of_roles, self.hidden.bias)[:, None, None]
        return self.logit(hidden.relu()).squeeze(-1)


class RoleEncoder(nn.Module):
    """A BiLSTM reads the query, and a role is its first and last word (eq. 1)."""

    def __init__(self, config: ModelConfig, words: int) -> None:
        super().__init__()
        self.rate = config.lstm_dropout
        self.embedding = nn.Embedding(words, config.word_width)
        between = self.rate if config.lstm_layers > 1 else 0.0
        self.lstm = nn.LSTM(
            config.word_width, config.lstm_width, config.lstm_layers, dropout=between, bidirectional=True
        )
        self.word = Linear(2 * config.lstm_width, config.role_width)
        self.role = Linear(2 * config.role_width, config.role_width)
        self.names = (
            nn.Parameter(torch.zeros(len(ROLE_NAMES), config.role_width)) if config.role_names else None
        )

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Roles [B, K, width], and the BiLSTM's states [W, 2H]."""
        rate = self.rate * self.training
        states = run_bilstm(self.lstm, dropout(self.embedding(batch.words), rate), batch.steps, batch.mirror)
        words = self.word(dropout(states, rate)).relu()
        ends = take(words, batch.spans.flatten()).view(*batch.role_present.shape, -1)
        roles = self.role(ends).relu()
        if self.names is not None:  # scaled up, so that they are learnt before the words are
            roles = roles + 4 * take(self.names, batch.role_names.flatten()).view(roles.shape)
        return roles * batch.role_present[..., None], states

    def sentence(self, states: Tensor, batch: Batch) -> Tensor:
        """[B, width], from the final state of each direction."""
        forwards, backwards = states.chunk(2, -1)
        first, last = batch.ends.unbind(1)
        return self.word(
            torch.cat([forwards.index_select(0, last), backwards.index_select(0, first)], -1)
        ).relu()


class Grounder(nn.Module):
    def __init__(self, config: ModelConfig, words: int, layout: Layout, verb_score: bool) -> None:
        super().__init__()
        object_width = config.proposal_width + config.segment_width
        pair_width = object_width + config.role_width
        self.language = RoleEncoder(config, words)
        self.proposal = Linear(layout.proposal_width, config.proposal_width)
        self.segment = Linear(layout.segment_width, config.segment_width)
        self.objects = (
            ObjectTransformer(object_width, config.objects, config.rotary) if config.objects.layers else None
        )
        self.multimodal = (
            MultiModalTransformer(pair_width, config.multimodal) if config.multimodal.layers else None
        )
        self.classifier = Classifier(pair_width, config.classifier_width)
        self.verb = (
            Classifier(config.role_width + config.segment_width, config.classifier_width)
            if verb_score
            else None
        )
        self.prior = (
            Prior(phrase_width(layout), layout.segment_width, config.role_width, config.bank)
            if config.prior
            else None
        )
        if config.quick_start:
            self._quick_start()
        if config.prior:  # so that training starts from the zero-shot grounder
            nn.init.zeros_(self.classifier.logit.weight)

    @torch.no_grad()
    def _quick_start(self) -> None:
        """With torch's initial weights, roles and places barely differ, and every score is far too high."""
        self.language.word.weight *= 4
        self.language.role.weight *= 4
        for transformer in self.objects, self.multimodal:
            if transformer is not None and transformer.position is not None:
                transformer.position.weight *= 6
        self.classifier.logit.bias.fill_(-3.4)  # one proposal in 30 is right

    def forward(self, batch: Batch) -> Logits:
        strategy, clips = batch.strategy, batch.features.shape[1]
        roles, states = self.language(batch)
        if self.prior is not None:
            roles = roles + self.prior.roles(batch)
        objects, segments = self.encode_video(batch)
        positions = to_frames(batch.positions, strategy)
        valid = None if batch.valid is None else to_frames(batch.valid, strategy)

        if self.objects is not None:
            scenes = (
                None if x is None else to_scenes(x, strategy, clips) for x in (objects, positions, valid)
            )
            objects = self.objects(*scenes).view(objects.shape)

        # Frames are independent from here on. A CPU takes a large video a few at a time, and keeps no pairs.
        frames = max(1, BLOCK_PROPOSALS // objects.shape[2])
        if self.multimodal is None or not objects.is_cpu or objects.shape[1] <= 4 * frames:
            logits = self.classify(batch, roles, objects, positions, valid)
        else:
            masks = repeat(None) if valid is None else valid.split(frames, 1)
            blocks = zip(objects.split(frames, 1), positions.split(frames, 1), masks, strict=False)
            logits = torch.cat([recomputed(self.classify, batch, roles, *block) for block in blocks], 1)
        logits = to_clips(logits, strategy, clips)
        if self.prior is not None:
            logits = logits + self.prior(batch)
        return Logits(logits, self.verb_logits(batch, states, segments))

    def classify(
        self, batch: Batch, roles: Tensor, objects: Tensor, positions: Tensor, valid: Tensor | None
    ) -> Tensor:
        """The logits [R, T, N] of the scored roles."""
        if self.multimodal is not None:
            return self.classifier(
                self.multimodal(objects, roles, positions, valid, batch.role_keys, batch.scored)
            )
        query, slot = batch.scored
        return self.classifier.pairs(objects, take(roles.flatten(0, 1), query * roles.shape[1] + slot), query)

    def encode_video(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each proposal beside its frame's segment [B, T, N, width], and the segments [B, C, F, width]."""
        device = batch.features.device.type
        dtype = (
            torch.get_autocast_dtype(device)
            if torch.is_autocast_enabled(device)
            else self.segment.weight.dtype
        )
        proposals = self.proposal(batch.features.to(dtype)).relu()
        segments = self.segment(batch.segments.to(dtype)).relu()
        objects = torch.cat([proposals, segments[:, :, :, None].expand(*proposals.shape[:4], -1)], -1)
        return to_frames(objects, batch.strategy), segments

    def verb_logits(self, batch: Batch, states: Tensor, segments: Tensor) -> Tensor | None:
        if self.verb is None or is_joined(batch.strategy):
            return None
        sentence = self.language.sentence(states, batch)[:, None].expand(-1, segments.shape[1], -1)
        return self.verb(torch.cat([sentence, segments.mean(2)], -1))
