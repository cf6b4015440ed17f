-- Faster stand-ins for Melting Pot's hottest loops. They make the same calls in the same order;
-- the setting `prelude.reference` leaves them out, and a test compares the two.

local helpers = require 'common.helpers'
local tables = require 'common.tables'
local modules = 'meltingpot.lua.modules.'
local GameObject = require(modules .. 'game_object').GameObject
local Simulation = require(modules .. 'base_simulation').BaseSimulation

local next, type = next, type

-- Copies need no key order, and can share their metatables.
local function deepCopy(value, depth)
  if type(value) ~= 'table' or (depth and depth <= 0) then return value end
  local copy, below = {}, depth and depth - 1
  for key, item in next, value do
    if type(item) == 'table' then item = deepCopy(item, below) end
    copy[key] = item
  end
  return setmetatable(copy, getmetatable(value))
end
tables.deepCopy, helpers.deepCopy = deepCopy, deepCopy

-- An object's components are fixed once it is built, so they are sorted once.
local function componentsOf(object)
  local list = object._orderedComponents
  if not list then
    list = object:getComponents()
    object._orderedComponents = list
  end
  return list
end

-- The original writes its error message on every call.
local getComponent = GameObject.getComponent
function GameObject:getComponent(name)
  local named = self._components[name]
  return named and named[1] or getComponent(self, name)
end

-- Objects are only ever added, so a search need not be repeated until there are more.
local search, found, searched = Simulation.getAllGameObjectsWithComponent, {}, 0
function Simulation:getAllGameObjectsWithComponent(name)
  local count = #self._variables.gameObjects
  if count ~= searched then found, searched = {}, count end
  found[name] = found[name] or search(self, name)
  return deepCopy(found[name], 1)
end

function GameObject:_doOnAllComponents(visit)
  local results, list = {}, componentsOf(self)
  for i = 1, #list do results[#results + 1] = visit(list[i]) or nil end
  return results
end

local NO_RESULTS = {}
function GameObject:_onSomething(event, piece, name)
  local results, list = NO_RESULTS, componentsOf(self)
  local initiator = self.simulation:getGameObjectFromPiece(piece)
  for i = 1, #list do
    local handler = list[i][event]
    if handler and handler(list[i], initiator, name) then results = {true} end
  end
  return results
end

-- The list of contacts names each one once for every state that has it.
local setContacts, uniqueContacts = GameObject.setContacts, nil
function GameObject:setContacts(contacts)
  if not uniqueContacts then
    uniqueContacts = {}
    local seen = {}
    for _, contact in ipairs(contacts) do
      if not seen[contact] then table.insert(uniqueContacts, contact) end
      seen[contact] = true
    end
  end
  setContacts(self, uniqueContacts)
end

-- Gathers, on first use, the components that a simulation calls on every step.
local function caller(method, objectsOf, candidatesOf)
  local components, methods
  return function(simulation, argument)
    if not components then
      components, methods = {}, {}
      for _, object in pairs(objectsOf(simulation._variables)) do
        for _, component in ipairs(candidatesOf(object)) do
          if component[method] then
            table.insert(components, component)
            table.insert(methods, component[method])
          end
        end
      end
    end
    for i = 1, #components do methods[i](components[i], argument) end
  end
end

local function registeredCaller(method)
  return caller(
      method,
      function(variables) return variables.objectsByFunctionName[method] end,
      function(object) return object._components_by_function[method] end)
end

local preUpdate, update = registeredCaller('preUpdate'), registeredCaller('update')
function Simulation:update()
  preUpdate(self)
  update(self)
end

Simulation.discreteActions =
    caller('discreteActions', function(variables) return variables.avatarObjects end, componentsOf)

-- Every wall draws the wall sprite anew. Only the last drawing of each name shows.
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
  for index, call in ipairs(calls) do
    if lastCall[call[2]] == index then tileSet[call[1]](tileSet, call[2], call[3], call[4]) end
  end
end
