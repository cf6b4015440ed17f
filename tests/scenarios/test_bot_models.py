import shutil

import numpy as np
import pytest
import torch
from tensorboard.compat.proto import meta_graph_pb2

from scenarios.bots.fusion import FusedProgram
from scenarios.bots.model import BotModel
from scenarios.bots.saved_model import read_fields
from scenarios.spec import ScenarioError

MODEL = "commons_harvest__open/free_0"


def edited_model(bots, folder, edit):
    [data] = read_fields((bots / MODEL / "saved_model.pb").read_bytes(), {"g": 2}, bytes)["g"]
    graph = meta_graph_pb2.MetaGraphDef.FromString(data)
    edit(graph)
    # A SavedModel has its graph in field 2, as a MetaGraphDef has its graph_def.
    wrapper = meta_graph_pb2.MetaGraphDef.MetaInfoDef().any_info
    wrapper.value = graph.SerializeToString()
    (folder / "saved_model.pb").write_bytes(wrapper.SerializeToString())
    return folder


def test_every_model_gives_each_seat_of_a_batch_what_it_would_get_alone(bots):
    generator = np.random.default_rng(0)
    paths = sorted(bots.glob("*/*/saved_model.pb"))[:20]
    assert paths
    for path in paths:
        model = BotModel(path.parent)
        together, alone = model.initial_state([7, 8, 9]), model.initial_state([8])
        inputs = model.empty_inputs(3)
        for _ in range(5):
            for key, array in inputs.items():
                array[:] = generator.integers(256 if key == "RGB" else 2, size=array.shape)
            actions, together = model.step(inputs, together)
            [action], alone = model.step({key: array[1:2] for key, array in inputs.items()}, alone)
            assert action == actions[1]
        for ours, theirs in zip(together, alone, strict=True):
            np.testing.assert_allclose(ours[1:2], theirs, atol=1e-3)


def test_a_truncated_model(bots, tmp_path):
    path = shutil.copyfile(bots / MODEL / "saved_model.pb", tmp_path / "saved_model.pb")
    for size in (100_000, 0):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(ScenarioError, match="truncated or damaged"):
            BotModel(tmp_path)


def test_a_model_with_melting_pot_1s_interface(bots, tmp_path):
    def take_a_batch_size(graph):
        for concrete in graph.object_graph_def.concrete_functions.values():
            for first in concrete.canonicalized_input_signature.tuple_value.values[
                0
            ].tuple_value.values[:1]:
                first.tensor_spec_value.shape.Clear()

    with pytest.raises(ScenarioError, match=r"Melting Pot 1\.0"):
        BotModel(edited_model(bots, tmp_path, take_a_batch_size))


def test_an_unknown_operation_is_named(bots, tmp_path):
    def rename(graph):
        for function in graph.graph_def.library.function:
            for node in function.node_def:
                node.op = node.op.replace("Tanh", "Wobble")

    with pytest.raises(ScenarioError, match="operation Wobble"):
        BotModel(edited_model(bots, tmp_path, rename))


def test_every_model_sees_the_same_through_tiles_as_through_pixels(bots):
    generator = torch.Generator().manual_seed(1)
    for folder in sorted(bots.glob("*/*")):
        model = BotModel(folder)
        tiles = torch.randint(256, (130, 8, 8, 3), generator=generator, dtype=torch.uint8)
        ids = torch.randint(130, (3, *model.vision.grid), generator=generator)
        inputs = {key: np.zeros_like(array) for key, array in model.empty_inputs(3).items()}
        inputs["RGB"] = tiles[ids].transpose(2, 3).flatten(3, 4).flatten(1, 2).numpy()
        features = model.vision.features(model.vision.table(tiles), ids)
        start = model.initial_state(range(3))
        results = [model.step(inputs, start, given) for given in (None, features)]
        torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


def test_every_fused_model_follows_its_torch_program_as_the_batch_changes(bots):
    generator = torch.Generator().manual_seed(2)
    for folder in sorted(bots.glob("*/*")):
        model = BotModel(folder)
        state, fused = model.initial_state(range(7)), None
        shape = (1, *(side - 3 for side in model.vision.grid), 32)
        for seats in (2, 7, 7, 3):
            inputs = [
                torch.rand(seats, *shape, generator=generator)
                if key == "RGB"
                else torch.randint(2, (seats, *sides), generator=generator).to(dtype)
                for key, (sides, dtype) in model.inputs.items()
            ]
            arguments = [state[0][:seats], *inputs, *(leaf[:seats] for leaf in state[1:])]
            fused = fused or FusedProgram(model.vision.rest, [x[:1] for x in arguments])
            expected = model.vision.rest(*arguments)
            torch.testing.assert_close(fused(*arguments), expected, rtol=1e-4, atol=1e-4)
            state = expected[1:] if seats == 7 else state
