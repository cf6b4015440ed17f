-- As shortcuts.lua, for building a level. Smaller tables also make each garbage collection faster.

local read_settings = require 'common.read_settings'
local strings = require 'common.strings'
local modules = 'meltingpot.lua.modules.'
local GameObject = require(modules .. 'game_object').GameObject
local Simulation = require(modules .. 'base_simulation').BaseSimulation

local next, type = next, type

-- `prelude.packed` holds most of the settings as one Lua chunk; see packing.py.
local converted = setmetatable({}, {__index = function(known, text)
  known[text] = strings.convertFrom(text)
  return known[text]
end})

local function merge(target, source)
  for key, value in next, source do
    key = converted[key]
    if type(value) == 'table' then merge(target[key], value) else target[key] = converted[value] end
  end
end

local apply = read_settings.apply
function read_settings.apply(kwargs, settings, ...)
  local packed = kwargs['prelude.packed']
  kwargs['prelude.packed'] = nil
  apply(kwargs, settings, ...)
  if packed then
    merge(settings, assert(loadstring(packed))())
    converted = nil
  end
end

-- Components of one class have the same methods.
local methodsByClass = {}
function GameObject:_registerComponentFunctions(component)
  local class, byFunction = getmetatable(component), self._components_by_function
  local names = methodsByClass[class]
  if not names then
    names = {}
    for _, name in ipairs(_COMPONENT_FUNCTIONS) do
      if component[name] ~= nil then names[#names + 1] = name end
    end
    methodsByClass[class] = names
  end
  for i = 1, #names do
    local list = byFunction[names[i]]
    if list then list[#list + 1] = component else byFunction[names[i]] = {component} end
  end
end

-- The original makes callbacks for every hit and contact in every state of every object. These are
-- shared, and find their object by its piece. An object has no entry there until it has started.
local starting, shared
local start = GameObject.start
function GameObject:start(...)
  starting = self
  return start(self, ...)
end

local function sharedCallbacks(object)
  local byPiece = object.simulation._variables.pieceToGameObject
  local onHit, onContact = {}, {avatar = {}}
  for name in next, object._hitsTable do
    onHit[name] = function(_, piece, hitter)
      return (byPiece[piece] or starting):_onHit(hitter, name)
    end
  end
  for _, name in next, object._contactsTable do
    onContact[name] = {
        enter = function(_, piece, other) (byPiece[piece] or starting):_onEnter(other, name) end,
        leave = function(_, piece, other) (byPiece[piece] or starting):_onExit(other, name) end,
    }
  end
  local function onBlocked(_, piece, blocker) (byPiece[piece] or starting):_onBlocked(blocker) end
  return {onHit = onHit, onContact = onContact, onBlocked = onBlocked}
end

local addTypeCallbacks = GameObject.addTypeCallbacks
function GameObject:addTypeCallbacks(callbacks)
  local has = self._components_by_function
  self._updaterRegistry = nil  -- The simulation has merged it into its own.
  if has.addPlayerCallbacks then return addTypeCallbacks(self, callbacks) end
  shared = shared or sharedCallbacks(self)
  local onAdd = has.onStateChange and function() self:_onAdd() end
  local manager = self._stateManager
  for _, config in ipairs(manager._allStateConfigs) do
    local state = manager:getUniqueState(config.state)
    callbacks[state] = {
        onUpdate = {},
        onAdd = onAdd,
        onRemove = onAdd and function() self._previousState = config.state end,
        onBlocked = has.onBlocked and shared.onBlocked,
        onHit = has.onHit and shared.onHit,
        onContact = (has.onEnter or has.onExit) and shared.onContact,
    }
  end
end

local function describe(value, words)
  if type(value) == 'table' then
    for key, item in pairs(value) do
      words[#words + 1] = key
      describe(item, words)
    end
    value = '}'
  end
  words.isOpaque = words.isOpaque or type(value) == 'userdata'
  words[#words + 1] = tostring(value)
end

-- Every wall draws the wall sprite anew. Only the last drawing of each name shows.
-- `_drawings` becomes a text that differs if any sprite does, or nil if one is an image.
local addSprites = Simulation.addSprites
function Simulation:addSprites(tileSet)
  local calls, lastCall = {}, {}
  local recorder = setmetatable({}, {__index = tileSet})
  for _, method in ipairs{'addColor', 'addShape', 'addSpritePath', 'setSprite'} do
    recorder[method] = function(_, name, first, second)
      table.insert(calls, {method, name, first, second})
      lastCall[name] = #calls
    end
  end
  addSprites(self, recorder)
  local words = {}
  for index, call in ipairs(calls) do
    if lastCall[call[2]] == index then
      tileSet[call[1]](tileSet, call[2], call[3], call[4])
      describe(call, words)
    end
  end
  self._drawings = not words.isOpaque and table.concat(words, '\1') or nil
end
