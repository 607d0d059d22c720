"""The model of the paper's section 3.2, in its order: roles, objects, two transformers and a classifier.

With no transformer it is ImgGrnd, with the first VidGrnd, and with both VOGNet. `kernels/` has the quick
forms of the operations called here, and `dense.py` the literal model that the tests hold this one to.

The key of axes, for the model, its batches and its metrics:

    B  queries of a batch       C  clips of a group        G  sets of tokens that attend among themselves
    Q  queries of a store       F  frames of a clip        I  tokens that attend
    K  role slots of a query    P  proposals of a frame    J  tokens that are attended to
    R  roles that are scored    T  frames, and             H  heads
    W  words of a batch         N  proposals of a frame,   E  the width of a head
    D  the width of a feature      once a strategy has     S  the width of a segment or a sentence
                                   placed the clips

Things, candidates and keyframes are not the paper's. A file that has them names its further axes at its top.
"""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn

from vog.config import ModelConfig, TransformerConfig
from vog.data.batch import Batch
from vog.data.schema import Layout
from vog.data.strategies import is_joined, to_clips, to_frames, to_scenes
from vog.data.vocabulary import ROLE_NAMES
from vog.model.kernels import (
    Bias,
    Heads,
    Linear,
    Pairs,
    attend,
    attend_pairs,
    bilstm,
    dropout,
    frame_by_frame,
    linear_of_pairs,
    take,
)
from vog.model.prior import Prior
from vog.model.rotary import Rotary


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
        self.names = None
        if config.role_names:
            self.names = nn.Parameter(torch.zeros(len(ROLE_NAMES), config.role_width))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The roles [B, K, D], and the BiLSTM's states [W, D]."""
        rate = self.rate * self.training
        states = bilstm(self.lstm, dropout(self.embedding(batch.words), rate), batch.steps, batch.mirror)
        words = self.word(dropout(states, rate)).relu()
        roles = self.role(take(words, batch.spans).flatten(2)).relu()
        if self.names is not None:  # scaled up, so that they are learnt before the words are
            roles = roles + 4 * take(self.names, batch.role_names)
        return roles * batch.role_present[..., None], states

    def sentence(self, states: Tensor, batch: Batch) -> Tensor:
        """[B, D], from the final state of each direction."""
        (forwards, backwards), (first, last) = states.chunk(2, -1), batch.ends.unbind(1)
        final = torch.cat([forwards.index_select(0, last), backwards.index_select(0, first)], -1)
        return self.word(final).relu()


class Layer(nn.Module):
    """A transformer layer around its attention, which each transformer calls in its own way."""

    def __init__(self, width: int, heads: int, head_width: int, rate: float) -> None:
        super().__init__()
        self.head_count, self.head_width, self.rate = heads, head_width, rate
        self.query, self.key, self.value = (nn.Linear(width, heads * head_width, bias=False) for _ in "qkv")
        self.output = nn.Linear(heads * head_width, width, bias=False)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(Linear(width, width // 2), nn.ReLU(), Linear(width // 2, width))
        self.feed_forward_norm = nn.LayerNorm(width)

    def heads(self) -> Heads:
        scaled = self.query.weight * self.head_width**-0.5
        weights = scaled, self.key.weight, self.value.weight, self.output.weight
        return Heads(*weights, count=self.head_count, rate=self.rate * self.training)

    def forward(self, x: Tensor, attended: Tensor) -> Tensor:
        """Tokens [..., D], and what attention gathered for them [..., D] -> new tokens."""
        rate = self.rate * self.training
        x = self.attention_norm(x + dropout(attended, rate))
        return self.feed_forward_norm(x + dropout(self.feed_forward(x), rate))


class Transformer(nn.Module):
    if TYPE_CHECKING:
        layers: list[Layer]

    def __init__(self, width: int, config: TransformerConfig) -> None:
        super().__init__()
        self.head_width = config.head_width or -(-width // config.heads)
        self.scale = self.head_width**-0.5
        layers = (Layer(width, config.heads, self.head_width, config.dropout) for _ in range(config.layers))
        self.layers = nn.ModuleList(layers)  # type: ignore[assignment]
        self.position = nn.Linear(5, config.heads) if config.relative_position else None

    def bias(self, positions: Tensor) -> Bias | None:
        """The relative position bias (eq. 4). It is relu(A (p_i - p_j) + b), or relu((A p_i + b) - A p_j)."""
        if self.position is None:
            return None
        # Not a matrix product, which autocast would round: the bias is a small difference of these.
        placed = (positions[..., None, :] * (self.position.weight * self.scale)).sum(-1)
        return Bias(placed + self.position.bias * self.scale, placed)


class ObjectTransformer(Transformer):
    """All proposals of a scene attend to each other."""

    def __init__(self, width: int, config: TransformerConfig, rotary: bool) -> None:
        super().__init__(width, config)
        self.rotary = Rotary(config.heads, self.head_width) if rotary else None

    def forward(self, x: Tensor, positions: Tensor, valid: Tensor | None) -> Tensor:
        """Objects [G, I, D] at `positions` [G, I, 5] -> [G, I, D]. Only the `valid` are attended to."""
        bias = self.bias(positions)
        attention = attend if self.rotary is None else self.rotary(positions).attend
        for layer in self.layers:
            heads = layer.heads()
            q, k, v = heads.split(x)
            x = layer(x, heads.join(attention(q, k, v, bias, valid, heads.rate)))
        return x


class MultiModalTransformer(Transformer):
    """Within each frame, every [object | role] pair attends to every other."""

    def forward(self, pairs: Pairs, positions: Tensor, valid: Tensor | None, batch: Batch) -> Tensor:
        """[R, T, N, D]. The last layer makes only the pairs of the roles that are scored."""
        bias, x = self.bias(positions), pairs
        for layer in self.layers:
            wanted = batch.scored if layer is self.layers[-1] else None
            x = layer(*attend_pairs(x, layer.heads(), bias, valid, batch.role_keys, wanted))
        return x.squeeze(2)  # type: ignore[attr-defined]


class Classifier(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.hidden, self.logit = Linear(width, hidden), Linear(hidden, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.logit(self.hidden(x).relu()).squeeze(-1)

    def of_pairs(self, pairs: Pairs, scored: Tensor) -> Tensor:
        """The same, for pairs that no transformer has made yet."""
        return self.logit(linear_of_pairs(self.hidden, pairs, scored).relu()).squeeze(-1)


class Logits(NamedTuple):
    roles: Tensor  # [R, C, F, P]
    verbs: Tensor | None  # [B, C], where the clips are seen separately and the model has a verb score


class Grounder(nn.Module):
    def __init__(self, config: ModelConfig, words: int, layout: Layout, verb_score: bool) -> None:
        super().__init__()
        object_width = config.proposal_width + config.segment_width
        pair_width = object_width + config.role_width
        self.language = RoleEncoder(config, words)
        self.proposal = Linear(layout.proposal_width, config.proposal_width)
        self.segment = Linear(layout.segment_width, config.segment_width)
        self.objects = self.multimodal = self.verb = self.prior = None
        if config.objects.layers:
            self.objects = ObjectTransformer(object_width, config.objects, config.rotary)
        if config.multimodal.layers:
            self.multimodal = MultiModalTransformer(pair_width, config.multimodal)
        self.classifier = Classifier(pair_width, config.classifier_width)
        if verb_score:
            self.verb = Classifier(config.role_width + config.segment_width, config.classifier_width)
        if config.quick_start:
            self._quick_start()
        if config.prior:
            self.prior = Prior(layout, config.role_width, config.bank)
            nn.init.zeros_(self.classifier.logit.weight)  # so that training starts from the prior alone

    def forward(self, batch: Batch) -> Logits:
        strategy, clips = batch.strategy, batch.features.shape[1]
        roles, states = self.language(batch)  # [B, K, D]
        if self.prior is not None:
            roles = roles + self.prior.roles(batch)

        # An object is a proposal beside its frame's segment. The strategy places the clips in one video.
        proposals = self.proposal(batch.features).relu()  # [B, C, F, P, D]
        segments = self.segment(batch.segments).relu()  # [B, C, F, S]
        objects = torch.cat([proposals, segments[:, :, :, None].expand(*proposals.shape[:4], -1)], -1)
        objects = to_frames(objects, strategy)  # [B, T, N, D]
        positions = to_frames(batch.positions, strategy)
        valid = None if batch.valid is None else to_frames(batch.valid, strategy)

        if self.objects is not None:
            scenes = (x if x is None else to_scenes(x, strategy, clips) for x in (objects, positions, valid))
            objects = self.objects(*scenes).view(objects.shape)

        depth = 0 if self.multimodal is None else len(self.multimodal.layers)
        logits = frame_by_frame(partial(self.score, batch, roles), depth, objects, positions, valid)
        logits = to_clips(logits, strategy, clips)
        if self.prior is not None:
            logits = logits + self.prior(batch)
        return Logits(logits, self.verb_logits(batch, states, segments))

    def score(
        self, batch: Batch, roles: Tensor, objects: Tensor, positions: Tensor, valid: Tensor | None
    ) -> Tensor:
        """The logits [R, T, N] of each scored role, paired with each object."""
        pairs = Pairs(objects, roles)
        if self.multimodal is None:
            return self.classifier.of_pairs(pairs, batch.scored)
        return self.classifier(self.multimodal(pairs, positions, valid, batch))

    def verb_logits(self, batch: Batch, states: Tensor, segments: Tensor) -> Tensor | None:
        """Whether each clip shows the query's verb, which helps SEP to choose among them."""
        if self.verb is None or is_joined(batch.strategy):
            return None
        sentence = self.language.sentence(states, batch)[:, None].expand(-1, segments.shape[1], -1)
        return self.verb(torch.cat([sentence, segments.mean(2)], -1))

    @torch.no_grad()
    def _quick_start(self) -> None:
        """With torch's initial weights, roles and places barely differ, and every score is far too high."""
        self.language.word.weight *= 4
        self.language.role.weight *= 4
        for transformer in self.objects, self.multimodal:
            if transformer is not None and transformer.position is not None:
                transformer.position.weight *= 6
        self.classifier.logit.bias.fill_(-3.4)  # one proposal in 30 is right
