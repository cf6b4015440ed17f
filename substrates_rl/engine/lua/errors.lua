-- The engine aborts the whole process when a callback, an action or an observation raises an error.
-- Here the first such error is kept, and is raised from `start` or `advance`, which reach Python.

local tensor = require 'system.tensor'

local errors = {}
local first

local function keep(message)
  first = first or debug.traceback(tostring(message), 2)
end

local function guarded(callback)
  return function(a, b, c, d)
    if first then return end
    local _, result = xpcall(callback, keep, a, b, c, d)
    return result
  end
end

-- States share callbacks, and tables of them, so each is met many times.
local function guardAll(callbacks, done)
  for key, item in next, callbacks do
    if done[item] then
      callbacks[key] = done[item]
    elseif type(item) == 'function' then
      local safe = guarded(item)
      callbacks[key], done[item], done[safe] = safe, safe, safe
    elseif type(item) == 'table' then
      done[item] = item
      guardAll(item, done)
    end
  end
end

local function blank(spec)
  if spec.type == 'String' then return '' end
  if #spec.shape == 0 then return 0 end
  local kind = spec.type:match('^tensor%.(.*)$') or spec.type:gsub('s$', 'Tensor')
  return tensor[kind](unpack(spec.shape))
end

local function raising(method)
  return function(...)
    local _, goesOn, reward = xpcall(method, keep, ...)
    if first then error(first, 0) end
    return goesOn, reward
  end
end

function errors.guard(level)
  local methods = getmetatable(level._world)
  local createGrid = methods.createGrid
  function methods.createGrid(world, options)
    guardAll(options.stateCallbacks or {}, {})
    return createGrid(world, options)
  end

  local observation = level.observation
  function level:observation(index)
    local ok, value = xpcall(observation, keep, self, index)
    return ok and value or blank(self._observations[index])
  end

  level.discreteActions = guarded(level.discreteActions)
  level.start, level.advance = raising(level.start), raising(level.advance)
end

return errors
