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

-- Queries give their pieces in sorted order, as `pairs` would.
local Transform = require(modules .. 'component_registry').getComponent('Transform')
local function objectsOf(transform, found)
  local first = next(found)
  if first == nil then return found end
  local byPiece = transform.gameObject.simulation._variables.pieceToGameObject
  if next(found, first) == nil then return {byPiece[first]} end
  local pieces, objects = {}, {}
  for piece in next, found do pieces[#pieces + 1] = piece end
  table.sort(pieces)
  for i = 1, #pieces do objects[#objects + 1] = byPiece[pieces[i]] end
  return objects
end
for _, query in ipairs{'queryDisc', 'queryDiamond'} do
  Transform[query] = function(self, layer, radius)
    local grid = self._variables.grid
    return objectsOf(self, grid[query](grid, layer, self:getPosition(), radius))
  end
end
function Transform:queryRectangle(layer, corner, opposite)
  return objectsOf(self, self._variables.grid:queryRectangle(layer, corner, opposite))
end

return {componentsOf = componentsOf}
