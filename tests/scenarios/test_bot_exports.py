"""Exports that the compiler cannot run, as small made-up SavedModels."""

from pathlib import Path

import pytest
from tensorboard.compat.proto import meta_graph_pb2, types_pb2

import substrates_rl as srl
from substrates_rl.engine.content import content_root
from substrates_rl.engine.upstream import import_upstream


def made_up_model(op, bound_inputs=(), reward_type=types_pb2.DT_FLOAT):
    """Has initial_state(key) and step(key, (reward,)), whose results all come from one node."""
    graph = meta_graph_pb2.MetaGraphDef()
    objects = graph.object_graph_def
    root = objects.nodes.add()
    for name in ("initial_state", "step"):
        function = graph.graph_def.library.function.add()
        function.signature.name = name
        function.node_def.add(name="node", op=op).attr["module"].s = b"ML\xefR"
        root.children.add(local_name=name, node_id=len(objects.nodes))
        objects.nodes.add().function.concrete_functions.append(name)
        concrete = objects.concrete_functions[name]
        concrete.bound_inputs.extend(bound_inputs)
        arguments = concrete.canonicalized_input_signature.tuple_value.values.add().tuple_value
        key = arguments.values.add().tensor_spec_value
        key.dtype = types_pb2.DT_UINT32
        key.shape.dim.add(size=2)
        arguments.values.add().dict_value.fields["reward"].tensor_spec_value.dtype = reward_type
    wrapper = meta_graph_pb2.MetaGraphDef.MetaInfoDef().any_info  # Its field 2 holds bytes too.
    wrapper.value = graph.SerializeToString()
    return wrapper.SerializeToString()


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (made_up_model("XlaCallModule"), "exported with XlaCallModule"),
        (made_up_model("XlaCallModule", bound_inputs=[1]), "exported with XlaCallModule"),
        (made_up_model("XlaCallModule", (), types_pb2.DT_DOUBLE), "exported with XlaCallModule"),
        (made_up_model("Identity", (), types_pb2.DT_DOUBLE), "uses the type DT_DOUBLE"),
    ],
    ids=["constants", "variables", "other types", "other types alone"],
)
def test_evaluate_skips_a_scenario_and_says_why(model, reason, short_episodes):
    for bot in import_upstream(content_root(), "configs.bots").BOT_CONFIGS.values():
        if bot.substrate == "coins":
            folder = Path("bots", *Path(bot.model_path).parts[-2:])
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "saved_model.pb").write_bytes(model)
    options = {"substrate": "coins", "bots": "bots", "episodes": 1, "workers": 1}
    result = srl.evaluate("random", ["self_play", "official"], **options)
    assert len(result.scenarios) == 1
    assert {reason in skipped.reason for skipped in result.skipped} == {True}
    with pytest.raises(ValueError, match=reason):
        srl.evaluate("random", "coins_0", **options)
