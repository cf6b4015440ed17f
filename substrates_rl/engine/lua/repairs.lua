-- Faults of Melting Pot that would end a run.

local mayBeOlder = ...

local registry = require 'meltingpot.lua.modules.component_registry'

local function componentWith(name, method)
  local isKnown, component = pcall(registry.getComponent, name)
  return isKnown and component and component[method] and component
end

-- A hopper in factory_commons sets its state to nil as it takes an item. The rest of `setState`
-- reads nil as the current state, but the check of the state's name fails on it.
local StateManager = registry.getComponent('StateManager')
local validateState = StateManager._validateState
function StateManager:_validateState(state)
  -- This also spares the original its error message, which it writes on every call.
  if state ~= nil and not self._config.stateToConfigIndex[state] then validateState(self, state) end
end

-- A pot's loading bar runs out of pictures if the soup takes longer than the bar. It stays full.
local Bar = componentWith('LoadingBarVisualiser', '__init__')
if Bar then
  local initialise = Bar.__init__
  function Bar:__init__(...)
    initialise(self, ...)
    local states = self._config.stateNames or {}
    local last = states[#states]
    setmetatable(states, {__index = function() return last end})
  end
end

-- A payoff is shown in the colour of its interval, and another matrix can give one that is in none.
local Matrix = componentWith('TheMatrix', 'getColorInterval')
if Matrix then
  local getColorInterval = Matrix.getColorInterval
  function Matrix:getColorInterval(reward)
    local isFound, found = pcall(getColorInterval, self, reward)
    if isFound then return found end
    local nearest, least = 1, math.huge
    for index, interval in ipairs(self.resultIndicatorColorIntervals) do
      local distance = math.max(interval[1] - reward, reward - interval[2])
      if distance < least then nearest, least = index, distance end
    end
    return nearest
  end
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
