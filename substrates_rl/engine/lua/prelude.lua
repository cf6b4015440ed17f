-- Runs in place of a level: it patches the Lua state, then loads the real level.
--
-- Settings of its own: `prelude.level` (the real level's folder), `prelude.seed`, and
-- `prelude.reference` (see shortcuts.lua).

local here = debug.getinfo(1, 'S').source:match('^@?(.*)/[^/]*$')

pairs = dofile(here .. '/ordered_pairs.lua')
print = function() end

local grid_world = require 'system.grid_world'
local helpers = require 'common.helpers'
local properties = require 'common.properties'
local random = require 'system.random'
local tensor = require 'system.tensor'

-- Levels describe their whole world for log calls that drop the text, which can cost more than an
-- episode. `tables.tostring` stays: game logic uses it.
helpers.tostring = function(value)
  return type(value) == 'table' and '{...}' or tostring(value)
end

local layers
local newWorld = grid_world.World
grid_world.World = function(config)
  layers = config.renderOrder
  return newWorld(config)
end

-- One observation for all seats' rewards saves a call from Python for each seat.
local function addRewards(observations, seats)
  local reward, values = {}, {}
  for _, observation in ipairs(observations) do
    local seat = observation.name:match('^(%d+)%.REWARD$')
    if seat then reward[tonumber(seat)] = observation.func end
  end
  local rewards = tensor.DoubleTensor(seats)
  table.insert(observations, {
      name = 'prelude.REWARDS',
      type = 'tensor.DoubleTensor',
      shape = {seats},
      func = function(grid)
        for seat = 1, seats do values[seat] = reward[seat](grid) end
        rewards:val(seats == 1 and values[1] or values)
        return rewards
      end,
  })
end

-- Melting Pot reports POSITION and ORIENTATION only when a config is edited for debugging.
local function addPoses(observations, simulation)
  local present, compass = {}, {N = 0, E = 1, S = 2, W = 3}
  for _, observation in ipairs(observations) do present[observation.name] = true end
  local function add(name, shape, func)
    if present[name] then return end
    table.insert(observations, {name = name, type = 'Int32s', shape = shape, func = func})
  end
  for _, avatar in pairs(simulation:getAvatarGameObjects()) do
    local seat = avatar:getComponent('Avatar'):getIndex()
    add(seat .. '.POSITION', {2}, function() return tensor.Int32Tensor(avatar:getPosition()) end)
    add(seat .. '.ORIENTATION', {}, function() return compass[avatar:getOrientation()] end)
    add('prelude.' .. seat .. '.PRESENT', {}, function()
      return type(avatar:getLayer()) == 'string' and 1 or 0
    end)
  end
end

local prelude = {}

function prelude:init(settings)
  local folder, seed = settings['prelude.level'], settings['prelude.seed']
  local reference = settings['prelude.reference']
  settings['prelude.level'], settings['prelude.seed'], settings['prelude.reference'] = nil, nil, nil

  package.path = folder .. '/?.lua;' .. package.path
  local level = dofile(folder .. '/init.lua')
  if type(level) == 'function' then level = level() end
  local isMeltingPot = package.loaded['meltingpot.lua.modules.game_object']
  if isMeltingPot and not reference then dofile(here .. '/shortcuts.lua') end

  -- A level seeds itself as it is built and as it starts, with 32 bits at most. Our seed goes in
  -- once, as text, and one stream then serves both.
  random:seed(seed)
  getmetatable(random).seed = function() end
  collectgarbage('stop')  -- Most of what a build allocates stays alive.
  level:init(settings)

  addRewards(level._observations, level._settings.numPlayers)
  if isMeltingPot then addPoses(level._observations, level.simulation) end
  properties.addReadOnly('prelude', {
      timeLimit = level._settings.maxEpisodeLengthFrames or level._settings.episodeLengthFrames,
      layers = table.concat(layers, '\n'),
      sprites = table.concat(level._world:spriteNames(), '\n'),
  })
  for name, method in pairs(level) do
    if type(method) == 'function' and name ~= 'init' then
      self[name] = function(_, ...) return method(level, ...) end
    end
  end
  function self:start(episode, unusedSeed)
    level:start(episode, unusedSeed)
    collectgarbage('restart')
  end
end

return prelude
