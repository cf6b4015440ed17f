"""Train and test agents on Melting Pot substrates. The names here are the promised API.

Each is imported on first use, so `import substrates_rl` is quick and `make` needs no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from substrates_rl.errors import InputError, PrivilegedObservationError, RunError, TrainingWarning
from substrates_rl.shadowing import refuse_shadows

if TYPE_CHECKING:
    from encoders import Conv3x3, Conv8x8, Encoder, EncoderError, Layers, Patch, View
    from scenarios import ScenarioError
    from substrates_rl.adapters.adapter import Adapter
    from substrates_rl.adapters.spec import AdapterSpec
    from substrates_rl.agents.cores import Core
    from substrates_rl.agents.encoder_choice import views_of
    from substrates_rl.agents.heads import Head, Sizes, Steps
    from substrates_rl.agents.policy import NoopPolicy, Policy, RandomPolicy
    from substrates_rl.agents.population import Population, load_population
    from substrates_rl.agents.returns import generalised_advantage
    from substrates_rl.audits.audit import audit
    from substrates_rl.buffers.rollout import RolloutBuffer
    from substrates_rl.engine.catalogue import substrate_names
    from substrates_rl.engine.level import ArraySpec
    from substrates_rl.envs.dm import make
    from substrates_rl.envs.game import TestSetWarning
    from substrates_rl.envs.gym import gym_env
    from substrates_rl.envs.parallel import parallel_env
    from substrates_rl.evaluation.custom import CustomScenario
    from substrates_rl.evaluation.entrant import PolicyPopulation
    from substrates_rl.evaluation.evaluate import evaluate
    from substrates_rl.evaluation.results import Evaluation
    from substrates_rl.evaluation.video import watch
    from substrates_rl.sweeps.report.report import report
    from substrates_rl.sweeps.sweep import Sweep, sweep
    from substrates_rl.training.check import check
    from substrates_rl.training.config import Config
    from substrates_rl.training.loop import StopTraining, train
    from substrates_rl.training.plan import Plan, plan
    from substrates_rl.training.rewards import Reward, Transition
    from substrates_rl.training.run import Run

__all__ = [
    "Adapter",
    "AdapterSpec",
    "ArraySpec",
    "Config",
    "Conv3x3",
    "Conv8x8",
    "Core",
    "CustomScenario",
    "Encoder",
    "EncoderError",
    "Evaluation",
    "Head",
    "InputError",
    "Layers",
    "NoopPolicy",
    "Patch",
    "Plan",
    "Policy",
    "PolicyPopulation",
    "Population",
    "PrivilegedObservationError",
    "RandomPolicy",
    "Reward",
    "RolloutBuffer",
    "Run",
    "RunError",
    "ScenarioError",
    "Sizes",
    "Steps",
    "StopTraining",
    "Sweep",
    "TestSetWarning",
    "TrainingWarning",
    "Transition",
    "View",
    "audit",
    "check",
    "evaluate",
    "generalised_advantage",
    "gym_env",
    "load_population",
    "make",
    "parallel_env",
    "plan",
    "report",
    "substrate_names",
    "sweep",
    "train",
    "views_of",
    "watch",
]

_HOMES = {
    "encoders": ["Conv3x3", "Conv8x8", "Encoder", "EncoderError", "Layers", "Patch", "View"],
    "scenarios": ["ScenarioError"],
    ".adapters.spec": ["AdapterSpec"],
    ".agents.policy": ["NoopPolicy", "Policy", "RandomPolicy"],
    ".agents.population": ["Population", "load_population"],
    ".engine.catalogue": ["substrate_names"],
    ".envs.dm": ["make"],
    ".envs.game": ["TestSetWarning"],
    ".envs.gym": ["gym_env"],
    ".envs.parallel": ["parallel_env"],
    ".evaluation.custom": ["CustomScenario"],
    ".evaluation.entrant": ["PolicyPopulation"],
    ".evaluation.evaluate": ["evaluate"],
    ".evaluation.results": ["Evaluation"],
    ".evaluation.video": ["watch"],
    ".audits.audit": ["audit"],
    ".sweeps.report.report": ["report"],
    ".sweeps.sweep": ["Sweep", "sweep"],
    ".agents.cores": ["Core"],
    ".agents.heads": ["Head", "Sizes", "Steps"],
    ".training.check": ["check"],
    ".training.rewards": ["Reward", "Transition"],
    ".training.config": ["Config"],
    ".training.loop": ["StopTraining", "train"],
    ".adapters.adapter": ["Adapter"],
    ".agents.encoder_choice": ["views_of"],
    ".agents.returns": ["generalised_advantage"],
    ".buffers.rollout": ["RolloutBuffer"],
    ".engine.level": ["ArraySpec"],
    ".training.plan": ["Plan", "plan"],
    ".training.run": ["Run"],
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("substrates-rl")
    for module, names in _HOMES.items():
        if name in names:
            refuse_shadows()
            globals()[name] = getattr(importlib.import_module(module, __name__), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
