"""Importing this registers every substrate with Gymnasium, as `MeltingPot/NAME-v0`.

`gymnasium.make("substrates_rl.gym:MeltingPot/clean_up-v0")` imports it, in any process.
"""

import gymnasium

from substrates_rl.engine.catalogue import substrate_names

for _name in substrate_names():
    gymnasium.register(
        f"MeltingPot/{_name.replace('/', '_')}-v0", "substrates_rl:gym_env", kwargs={"name": _name}
    )
