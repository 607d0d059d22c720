import pytest
import torch
from factories import random_store
from modelling import (
    PLUS,
    first_batch,
    in_float64,
    logits_and_gradients,
    relative_error,
    seeded_model,
    tiny,
    unsaved_run,
)

from vog.config import STRATEGIES
from vog.data.schema import OPEN_VOCABULARY
from vog.model.dense import DenseGrounder
from vog.model.kernels import Bias, attention, dropout, pairs, products

MODELS = {
    "imggrnd": ["model.objects.layers=0", "model.multimodal.layers=0"],
    "vidgrnd": ["model.objects.relative_position=false", "model.multimodal.layers=0"],
    "vognet": [],
    "released": ["released=true"],
    "deep": ["model.objects.layers=2", "model.multimodal.layers=3", "model.multimodal.heads=2"],
    "multimodal": ["model.objects.layers=0", "model.multimodal.relative_position=false"],
    "plus": [*PLUS, "model.objects.layers=2"],
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("store"), name=OPEN_VOCABULARY)


@pytest.fixture(params=["whole", "blockwise"])
def blocks(request, monkeypatch):
    if request.param == "blockwise":
        monkeypatch.setitem(attention.WHOLE_SCORES, "cpu", 0)
        monkeypatch.setitem(attention.BLOCK_SCORES, "cpu", 2000)
        monkeypatch.setattr(pairs, "BLOCK_PROPOSALS", 14)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("name", MODELS)
def test_the_model_equals_the_papers_equations(store, blocks, name, strategy):
    run = unsaved_run(tiny(f"data.strategy={strategy}", *MODELS[name]), store)
    model, batch = seeded_model(run).double(), in_float64(first_batch(run, store))
    expected = logits_and_gradients(DenseGrounder(model), batch)
    torch.testing.assert_close(logits_and_gradients(model, batch), expected, rtol=1e-9, atol=1e-10)


def test_the_fast_products_change_nothing(store, blocks, monkeypatch):
    monkeypatch.setattr(products, "_ONEDNN_MIN_WORK", 0)
    monkeypatch.setattr(products, "_HAS_ONEDNN", torch.backends.mkldnn.is_available())
    run = unsaved_run(tiny(), store)
    model, batch = seeded_model(run), first_batch(run, store)
    found = logits_and_gradients(model, batch)
    expected = logits_and_gradients(DenseGrounder(model.double()), in_float64(batch))
    assert max(map(relative_error, found, expected, strict=True)) < 1e-3


@pytest.mark.parametrize("name", ["vognet", "deep", "released"])
def test_padding_to_static_shapes_changes_nothing(store, name):
    run = unsaved_run(tiny("data.strategy=sep", "train.batch=3", *MODELS[name]), store)
    model = seeded_model(run).double()
    exact, padded = (in_float64(first_batch(run, store, static)) for static in (False, True))
    assert len(padded.words) > len(exact.words)
    torch.testing.assert_close(logits_and_gradients(model, padded), logits_and_gradients(model, exact))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_padded_proposals_are_never_attended_to(store, strategy):
    run = unsaved_run(tiny(f"data.strategy={strategy}", *MODELS["deep"]), store)
    model, batch = seeded_model(run), first_batch(run, store)
    before = logits_and_gradients(model, batch)
    assert all(x.isfinite().all() for x in before)
    batch.features[~batch.valid], batch.positions[~batch.valid] = 9, 3
    torch.testing.assert_close(logits_and_gradients(model, batch), before)


def _attention_inputs(tokens):
    generator = torch.Generator().manual_seed(0)
    shapes = [(1, tokens, 2, 3)] * 3 + [(1, tokens, 2)] * 2
    return [
        torch.randn(shape, generator=generator, dtype=torch.float64, requires_grad=True) for shape in shapes
    ]


def test_the_backward_pass_sees_the_same_dropout(monkeypatch):
    monkeypatch.setitem(attention.WHOLE_SCORES, "cpu", 0)
    monkeypatch.setitem(attention.BLOCK_SCORES, "cpu", 12)

    def seeded(*inputs):
        torch.manual_seed(1)
        return attention.attend(*inputs[:3], Bias(*inputs[3:]), None, 0.3)

    assert torch.autograd.gradcheck(seeded, _attention_inputs(5), fast_mode=True)


def test_attention_keeps_memory_linear_in_the_tokens():
    def kept(tokens):
        sizes = {}

        def note(x):
            sizes[x.untyped_storage().data_ptr()] = x.untyped_storage().nbytes()
            return x

        with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
            q, k, v, *bias = _attention_inputs(tokens)
            attention.attend(q, k, v, Bias(*bias), None, 0.0)
        return sum(sizes.values())

    assert 0 < kept(1000) <= 2.2 * kept(500)


def test_dropout_keeps_the_mean_and_draws_anew():
    torch.manual_seed(0)
    first, second = (dropout(torch.ones(200_000), 0.2) for _ in range(2))
    assert first.unique().tolist() == [0, 1.25]
    assert first.mean() == pytest.approx(1, abs=0.005)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.04, abs=0.003)
