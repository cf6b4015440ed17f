-- Runs in place of a level: it patches the Lua state, then loads the real level.
--
-- Settings of its own: `prelude.level` (the real level's folder), `prelude.seed`,
-- `prelude.reference` (see shortcuts.lua), `prelude.packed` (see build_shortcuts.lua), `prelude.own`
-- for a user's config or a variant, whose objects may not suit the level's shortcuts,
-- `prelude.images` (see sprite_images.lua), and
-- `prelude.unordered`, with which a benchmark finds what repeatable seeds cost.

local here = debug.getinfo(1, 'S').source:match('^@?(.*)/[^/]*$')

local grid_world = require 'system.grid_world'
local properties = require 'common.properties'
local random = require 'system.random'
local observations = dofile(here .. '/observations.lua')

local layers, spriteImages, spriteUses
local newWorld = grid_world.World
grid_world.World = function(config)
  layers, spriteUses = config.renderOrder, spriteImages and spriteImages.uses(config)
  return newWorld(config)
end

local prelude = {}

function prelude:init(settings)
  local function take(name)
    local value = settings['prelude.' .. name]
    settings['prelude.' .. name] = nil
    return value
  end
  local folder, seed, reference = take('level'), take('seed'), take('reference')
  local isOwn = take('own')
  loadfile(here .. '/printing.lua')(reference)
  if take('images') then spriteImages = dofile(here .. '/sprite_images.lua') end
  if not take('unordered') then pairs = dofile(here .. '/ordered_pairs.lua') end

  package.path = folder .. '/?.lua;' .. package.path
  local level = dofile(folder .. '/init.lua')
  if type(level) == 'function' then level = level() end
  local isMeltingPot = package.loaded['meltingpot.lua.modules.game_object']
  if isMeltingPot then loadfile(here .. '/repairs.lua')(reference) end
  local presence = isMeltingPot and dofile(here .. '/presence.lua')
  if isMeltingPot and not reference then
    local componentsOf = dofile(here .. '/shortcuts.lua').componentsOf
    dofile(here .. '/build_shortcuts.lua')
    local schedule = loadfile(here .. '/scheduling.lua')(componentsOf)
    local name = not isOwn and folder:match('meltingpot/lua/levels/([^/]*)$')
    loadfile(here .. '/component_shortcuts.lua')(name, schedule)
  end

  -- A level seeds itself as it is built and as it starts, with 32 bits at most. Our seed goes in
  -- once, as text, and one stream then serves both.
  random:seed(seed)
  getmetatable(random).seed = function() end
  collectgarbage('stop')  -- Most of what a build allocates stays alive.
  level:init(settings)

  if isMeltingPot then
    observations.addPoses(level._observations, level.simulation)
    table.insert(level._observations, presence.observation)
    table.insert(level._observations, {
        name = 'prelude.SPRITE_ROLES',
        type = 'String',
        shape = {0},
        func = function() return dofile(here .. '/sprite_roles.lua')(level.simulation) end,
    })
  end
  if spriteImages then
    table.insert(level._observations, {
        name = 'prelude.SPRITE_IMAGES',
        type = 'String',
        shape = {0},
        func = function() return spriteImages.describe(spriteUses) end,
    })
  end
  observations.addStacks(level._observations, level._settings.numPlayers)
  properties.addReadOnly('prelude', {
      timeLimit = level._settings.maxEpisodeLengthFrames or level._settings.episodeLengthFrames,
      drawings = isMeltingPot and level.simulation._drawings or '',
      layers = table.concat(layers, '\n'),
      sprites = table.concat(level._world:spriteNames(), '\n'),
  })
  dofile(here .. '/errors.lua').guard(level)
  for name, method in pairs(level) do
    if type(method) == 'function' and name ~= 'init' then
      self[name] = function(_, ...) return method(level, ...) end
    end
  end
  local advance = self.advance
  function self:advance(steps)
    local continues, reward = advance(self, steps)
    if presence then presence.afterStep(level.simulation) end
    return continues, reward
  end
  function self:start(episode, unusedSeed)
    level:start(episode, unusedSeed)
    collectgarbage('restart')
  end
end

return prelude
