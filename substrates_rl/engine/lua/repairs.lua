-- Faults of Melting Pot that would end a run.

local mayBeOlder = ...

local registry = require 'meltingpot.lua.modules.component_registry'

-- A hopper in factory_commons sets its state to nil as it takes an item. The rest of `setState`
-- reads nil as the current state, but the check of the state's name fails on it.
local StateManager = registry.getComponent('StateManager')
local validateState = StateManager._validateState
function StateManager:_validateState(state)
  -- This also spares the original its error message, which it writes on every call.
  if state ~= nil and not self._config.stateToConfigIndex[state] then validateState(self, state) end
end

-- Older releases start an object's components in hash order, and fail when one that needs the
-- Transform comes before it. Later releases start the Transform first, as this does.
if mayBeOlder then
  local GameObject = require('meltingpot.lua.modules.game_object').GameObject
  local start = GameObject.start
  function GameObject:start(grid, locator, ...)
    local transform = self:getComponent('Transform')
    self._grid = grid
    transform:start(locator)
    transform.start = function() end
    start(self, grid, locator, ...)
    transform.start = nil
  end
end
