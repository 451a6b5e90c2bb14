"""The pictures show the model's own numbers, in the right places."""

import sys
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageChops, ImageSequence
from random_models import controller_of, plain_chain

import inkloop
from inkloop import pictures
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import Origin, make_model
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.ids.ink import LEVELS
from inkloop.trainer.ids.packing import pack
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.plants import BUILT_IN, open_plant
from inkloop.trainer.politree.tree import Cell, Politree


def model_of(controller, **origin):
    return make_model(controller, lower(controller), Origin(learner="test", **origin))


def linear(gains, chain=None):
    values = np.outer(len(gains) * np.array(gains), [-1, 1]).reshape(-1, 1)
    return FloatController(
        chain or plain_chain(len(gains)), Policy(Planes.simplest(len(gains)), values)
    )


def test_the_surface_has_its_first_input_across():
    axes = pictures.surface(model_of(linear([0.5, -0.25]))).axes[0]
    corners = np.asarray(axes.images[0].get_array())[[0, 0, -1, -1], [0, -1, 0, -1]]
    assert axes.images[0].origin == "lower"
    assert corners == pytest.approx([-0.25, 0.75, -0.75, 0.25], abs=0.005)


def test_slices_start_with_the_strongest_inputs_and_leave_out_flat_ones():
    figure = pictures.surface(model_of(linear([0, 0.1, 0.4, 0, 0.2])))
    pairs = [(a.get_xlabel()[:2], a.get_ylabel()[:2]) for a in figure.axes if a.images]
    assert pairs == [("x2", "x4"), ("x1", "x2"), ("x1", "x4")]


def test_the_error_is_that_of_the_stored_program():
    model = make_model(linear([0.5]), lower(linear([0.4])), Origin(learner="test"))
    x, error = pictures.error(model).axes[0].lines[0].get_data()
    assert error == pytest.approx(-5 * x, abs=0.02)


def test_ink_and_the_critic_lie_where_they_fell():
    ink, critic = np.zeros((4, 1, LEVELS)), np.zeros((41, 41))
    ink[3, 0, 5] = critic[40, 10] = 1.0
    memory = {"ink": pack(ink), "moments": [{"step": 500, "critic": pack(critic)}]}
    model = model_of(linear([0.1, 0.2]), memory=memory)
    _, _, second, trust = pictures.planes(model).axes
    assert np.argwhere(second.images[0].get_array()).tolist() == [[5, 1]]
    assert second.lines[0].get_ydata() == pytest.approx([-0.4, 0.4])
    assert trust.lines[0].get_ydata() == pytest.approx([0, 1], abs=0.05)
    assert np.argwhere(pictures.critic(model).axes[0].images[0].get_array()).tolist() == [[10, 40]]


@pytest.mark.parametrize("memory", [{"ink": {"data": "AAAA"}}, {"ink": 3}, {"history": [[1]]}])
def test_damaged_ink_is_named(memory):
    with pytest.raises(inkloop.InkloopError, match="damaged"):
        pictures.planes(model_of(linear([0.1]), memory=memory))


def test_the_partition_and_the_tree_follow_the_cells():
    tree = Politree(inputs=2, cells=[Cell(splits=[0]), Cell(splits=[1], parent=(0, 0))])
    model = model_of(FloatController(plain_chain(2), Policy(tree, np.array([[0.3], [0.1], [0.2]]))))
    (boxes,) = pictures.partition(model).axes[0].collections
    extents = [path.get_extents().extents.tolist() for path in boxes.get_paths()]
    assert extents == [[-1, -1, 0, 0], [-1, 0, 0, 1], [0, -1, 1, 1]]
    leaves = pictures.tree(model).axes[0].collections[1]
    assert leaves.get_offsets().tolist() == [[1, 2], [2, 2], [3, 1]]
    assert boxes.get_array().tolist() == leaves.get_array().tolist() == [0.1, 0.2, 0.3]


def test_kheperas_path_is_drawn_in_the_arena():
    plant = open_plant("khepera:starts=-5:5:0")
    ahead = FloatController(plant.chain, Policy(Politree.simplest(2), np.ones((4, 2))))
    path = pictures.paths(model_of(ahead), plant).axes[0].lines[0].get_xydata()
    assert path[:2] == pytest.approx(np.array([[-5, 5], [-4.8, 5]]), abs=1e-3)
    assert path[-1] == pytest.approx([4.6, 5], abs=0.01)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_plant_moves_in_its_animation(name, tmp_path):
    chain = open_plant(name).chain
    drawn = controller_of(Planes.simplest(len(chain.inputs)), len(chain.outputs))
    model = model_of(replace(drawn, chain=chain), plant=name)
    with Image.open(inkloop.draw(model, "animation", tmp_path / "a.gif").path) as gif:
        after = (gif.width // 2, 30, gif.width, gif.height - 30)
        frames = [frame.convert("RGB").crop(after) for frame in ImageSequence.Iterator(gif)]
    assert len(frames) > 5 and ImageChops.difference(frames[0], frames[-1]).getbbox()


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("PDF", b"%PDF")])
def test_draw_writes_the_format_that_is_named(suffix, start, tmp_path):
    drawn = inkloop.draw(model_of(linear([0.5])), "planes", tmp_path / f"planes.{suffix}")
    assert drawn.path.read_bytes().startswith(start)


def test_a_notebook_needs_no_pyplot_and_keeps_its_settings(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)  # To import it now fails.
    monkeypatch.delattr(matplotlib, "pyplot", raising=False)
    model = model_of(linear([0.5]))
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        view = inkloop.load(model)._repr_html_()
        assert "x0 (no unit)" in pictures.surface(model)._repr_svg_()
        assert matplotlib.rcParams["font.size"] == 30
    assert view.count("<svg") == 2 and "0.5 × x0" in view
