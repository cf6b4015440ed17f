-- Faults of Melting Pot 2.4.1 that would end a run.

local registry = require 'meltingpot.lua.modules.component_registry'

-- A hopper in factory_commons sets its state to nil as it takes an item. The rest of `setState`
-- reads nil as the current state, but the check of the state's name fails on it.
local StateManager = registry.getComponent('StateManager')
local validateState = StateManager._validateState
function StateManager:_validateState(state)
  -- This also spares the original its error message, which it writes on every call.
  if state ~= nil and not self._config.stateToConfigIndex[state] then validateState(self, state) end
end
