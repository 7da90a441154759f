"""Sketches and digests of tensors, as they are taken on any device, and those of the arrays in files."""

import io
import pickle

import numpy as np
import pytest
from helpers import needs

from rngtrace.contents.reading import entries_of
from rngtrace.format.sketches import Sketch, of_array, of_numbers
from rngtrace.results.text.tokens import split


def test_a_sketch_tells_the_distance_whatever_its_pattern():
    rng, ratios = np.random.default_rng(0), []
    for size in (3, 100, 5000, 70_000, 200_000) * 8:
        values = rng.normal(size=size)
        for error in (rng.normal(size=size), np.ones(size), np.eye(1, size, rng.integers(size))[0], values):
            moved = values + 1e-6 * error
            ratios.append(of_array(np, values).distance(of_array(np, moved)) / np.linalg.norm(moved - values))
    assert 0.4 < min(ratios) and max(ratios) < 1.8


def test_every_way_to_sketch_gives_the_same_and_survives_as_a_word():
    values = np.random.default_rng(0).normal(size=70_001)
    sketch = of_array(np, values)
    assert sketch.error(of_numbers(values.tolist())) < 1e-13 and Sketch.parse(str(sketch)) == sketch
    assert of_array(np, np.array([1.0, np.nan])).error(of_array(np, np.ones(2))) == np.inf
    with pytest.raises(ValueError):
        Sketch.parse("float32_3_00")


def sketches_in(data, name):
    tokens = [token for _, line in entries_of(io.BytesIO(data), name) for token in split(line).tokens]
    return [token.sketch for token in tokens if token.sketch]


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_pickled_array_has_its_sketch(protocol):
    values = np.asfortranarray(np.random.default_rng(0).normal(size=(9, 5)))
    assert sketches_in(pickle.dumps({"w": values}, protocol), "a.pkl") == [of_array(np, values)]


@needs("torch")
def test_tensors_are_sketched_as_arrays_are_and_digested_exactly(project):
    source = """
        import io, numpy as np, torch
        from rngtrace.contents.reading import entries_of
        from rngtrace.format.sketches import of_array
        from rngtrace.libraries.torch import digesting, sketching, tensors
        from rngtrace.results.text.tokens import split

        torch.manual_seed(0)
        for shape in ((), (5,), (300, 7), (3, 65_536), (11, 65_539)):
            for dtype in (torch.float64, torch.float32, torch.bfloat16, torch.int64, torch.bool):
                values = (torch.randn(shape) * 9).to(dtype)
                values = values.T if values.dim() == 2 else values
                expected = of_array(np, values.double().numpy())
                assert sketching.of_any(values).error(expected) < (1e-13 if dtype is torch.float64 else 1e-6)
        rows = torch.randn(8, 300)
        with tensors.Unobserved():
            halves = sketching.of_rows(rows[:3]).plus(sketching.of_rows(rows[3:]))
            whole, halves = sketching.fetch([sketching.of_rows(rows), halves])
            assert whole.error(halves) < 1e-6 and whole.size == halves.size
            assert sketching.of_samples([rows[0], rows[1, :9]], ["float32"] * 2)[1].error(sketching.of_any(rows[1, :9])) < 1e-6
        torch.save({"w": rows.bfloat16().T[2:]}, file := io.BytesIO())
        file.seek(0)
        ((_, line),) = entries_of(file, "c.pt")
        assert split(line).tokens[-1].sketch.error(sketching.of_any(rows.bfloat16().T[2:])) < 1e-6

        for dtype in (torch.float32, torch.bfloat16, torch.float64, torch.uint8):
            for size in (3, 8192 * 3 + 5, (1 << 22) + 8192):
                values = (torch.rand(size) * 100 + 1).to(dtype)
                values[:2] = torch.tensor([1, 2])
                flipped, swapped, signed = values.clone(), values.clone(), values.clone()
                flipped.view(torch.uint8)[-1] ^= 1
                swapped[:2] = torch.tensor([2, 1])
                signed[:2] = -signed[:2]
                strided = torch.stack([values, values], 1)[:, 0]
                digests = digesting.digests_of([values, strided, flipped, swapped, signed, values[None]])
                assert digests[0] == digests[1] and len(set(digests)) == 5
    """
    result = project.python(project.write(source))
    assert result.returncode == 0, result.stderr
