-- Spares a level the calls that do nothing: most cells and items are idle in most steps.

local componentsOf = ...

local modules = 'meltingpot.lua.modules.'
local Simulation = require(modules .. 'base_simulation').BaseSimulation

local schedule = {SLEEP = {}}
local SLEEP = schedule.SLEEP

-- Calls the components that have `method`, in the original order. One that returns SLEEP is passed
-- over until it is woken.
local function caller(method, objectsOf, candidatesOf, asleep)
  local components, methods
  return function(simulation, argument)
    if not components then
      components, methods = {}, {}
      for _, object in pairs(objectsOf(simulation._variables)) do
        for _, component in ipairs(candidatesOf(object)) do
          if component[method] then
            local slot = #components + 1
            components[slot], methods[slot], asleep[slot] = component, component[method], false
            if method == 'update' then component._slot = slot end
          end
        end
      end
    end
    for i = 1, #components do
      if not asleep[i] and methods[i](components[i], argument) == SLEEP then asleep[i] = true end
    end
  end
end

local function registeredCaller(method, asleep)
  return caller(
      method,
      function(variables) return variables.objectsByFunctionName[method] end,
      function(object) return object._components_by_function[method] end,
      asleep)
end

local asleep = {}
local preUpdate, update = registeredCaller('preUpdate', {}), registeredCaller('update', asleep)
function Simulation:update()
  preUpdate(self)
  update(self)
end

Simulation.discreteActions = caller(
    'discreteActions', function(variables) return variables.avatarObjects end, componentsOf, {})

function schedule.wake(component)
  if component._slot then asleep[component._slot] = false end
end

-- Runs `hook(component)` before the class's method `name`, which need not exist.
function schedule.before(class, name, hook)
  local method = class[name]
  class[name] = function(self, ...)
    hook(self)
    if method then return method(self, ...) end
  end
end

-- `update` is skipped from when `isIdle(component)` holds, until one of the `wakers` is called.
function schedule.sleeps(class, isIdle, wakers)
  local original = class.update
  function class:update()
    if isIdle(self) then return SLEEP end
    original(self)
  end
  for _, name in ipairs(wakers) do schedule.before(class, name, schedule.wake) end
end

-- Lets `change(component, spec)` edit each updater that the class registers.
function schedule.editUpdaters(class, change)
  local register = class.registerUpdaters
  function class:registerUpdaters(registry)
    register(self, {registerUpdater = function(_, spec)
      change(self, spec, registry)
      registry:registerUpdater(spec)
    end})
  end
end

-- The engine still shuffles each updater's pieces, which keeps its random draws. But a call into Lua
-- for each piece costs far more than an idle callback does, so these leave the call out.
local muted, batches = {}, {}
local BATCH_GROUP = 'prelude.batches'

-- The class's updaters are not called for pieces in `state`, where they do nothing.
function schedule.mutes(class, state)
  schedule.editUpdaters(class, function(self, spec)
    muted[spec.updateFn] = self.gameObject:getUniqueState(state)
  end)
end

-- Calls `run(callbacks, simulation)` once a step in place of the class's first updater, where
-- `callbacks[component]` is the original. The result must not depend on the order of the pieces.
function schedule.batches(class, run)
  local batch = {run = run, callbacks = {}}
  schedule.editUpdaters(class, function(self, spec, registry)
    if batch.callbacks[self] then return end
    batch.callbacks[self], muted[spec.updateFn] = spec.updateFn, true
    local group = 'UPDATER_GRP__' .. registry._groupPrefix .. '_Updater#0'
    batches['_priority_' .. (spec.priority or 100) .. '_' .. group] = batch
  end)
end

-- As `batches`, for an updater that has work only after one of the methods `markers` was called.
function schedule.batchesMarked(class, markers)
  local marked = {}
  for _, name in ipairs(markers) do
    schedule.before(class, name, function(self) marked[self] = true end)
  end
  schedule.batches(class, function(callbacks)
    for component in next, marked do
      marked[component] = nil
      callbacks[component]()
    end
  end)
end

-- As `batches`, for an updater of fixed objects that has work only where an avatar stands.
function schedule.batchesUnderAvatars(class, applies)
  local byCell, avatars
  local function cellOf(object)
    local position = object:getPosition()
    return position[1] * 65536 + position[2]
  end
  schedule.batches(class, function(callbacks, simulation)
    if not byCell then
      byCell, avatars = {}, {}
      for _, object in ipairs(simulation:getAllGameObjects()) do
        for _, component in ipairs(componentsOf(object)) do
          if callbacks[component] then
            byCell[cellOf(object)] = byCell[cellOf(object)] or {}
            table.insert(byCell[cellOf(object)], component)
          end
        end
        if object:hasComponent('Avatar') then table.insert(avatars, object) end
      end
    end
    local visited = {}  -- An avatar that is off the map may share its position with another.
    for _, avatar in ipairs(avatars) do
      local here = byCell[cellOf(avatar)]
      if here and not visited[here] then
        visited[here] = true
        for _, component in ipairs(here) do
          if applies(component) then callbacks[component]() end
        end
      end
    end
  end)
end

-- A batch is an updater of the scene's one piece, placed right after the updater that it replaces.
local function sceneStates(simulation)
  local scene, states = simulation:getSceneObject(), {}
  for i, state in ipairs(scene:getAllStates()) do states[i] = scene:getUniqueState(state) end
  return states
end

local worldConfig = Simulation.worldConfig
function Simulation:worldConfig()
  local config = worldConfig(self)
  if next(batches) then
    for i = #config.updateOrder, 1, -1 do
      local name = config.updateOrder[i]
      if batches[name] then table.insert(config.updateOrder, i + 1, name .. '.batch') end
    end
    for _, state in ipairs(sceneStates(self)) do
      config.states[state].groups = {BATCH_GROUP, unpack(config.states[state].groups or {})}
    end
  end
  return config
end

local stateCallbacks = Simulation.stateCallbacks
function Simulation:stateCallbacks(callbacks)
  stateCallbacks(self, callbacks)
  for state, ofState in next, next(muted) and callbacks or {} do
    for name, callback in next, ofState.onUpdate do
      if muted[callback] == true or muted[callback] == state then ofState.onUpdate[name] = nil end
    end
  end
  muted = nil
  for name, batch in next, batches do
    for _, state in ipairs(sceneStates(self)) do
      callbacks[state].onUpdate[name .. '.batch'] = function() batch.run(batch.callbacks, self) end
    end
  end
end

local start = Simulation.start
function Simulation:start(grid)
  for name in next, batches do grid:setUpdater{update = name .. '.batch', group = BATCH_GROUP} end
  start(self, grid)
  self._updaterRegistry = nil  -- The engine has all that was in it.
end

return schedule
