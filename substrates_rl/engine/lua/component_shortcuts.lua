-- As shortcuts.lua, for single components: the same results and random draws, with less work.

local level = ...

local random = require 'system.random'
local tensor = require 'system.tensor'
local registry = require 'meltingpot.lua.modules.component_registry'

local StateManager = registry.getComponent('StateManager')

-- The engine knows a state by a longer name, which the originals cut or join on every call.
local shortNames = {}
function StateManager:getState()
  local object = self.gameObject
  local piece = object._transform._variables.started and object._transform._variables.piece
  if not piece then return self._config.initialState end
  local long = object._grid:state(piece)
  local short = shortNames[long]
  if not short then
    short = self:_deuniquifyState(long)
    shortNames[long] = short
  end
  return short
end

-- Chemistry: every cell shuffles its reactions on every step, but seldom reads them.
if level == 'grid_land' then
  local Reactant = registry.getComponent('Reactant')

  function Reactant:_priorityRespectingShuffle()
    if not self._order then
      self._order, self._ranks = tensor.Int64Tensor(self._reactionIndices), {}
      local first = 1
      for rank, size in ipairs(self._algebra.numReactionsPerPriority) do
        self._ranks[rank], first = self._order:narrow(1, first, size), first + size
      end
    end
    local ranks = self._ranks
    for rank = 1, #ranks do ranks[rank]:shuffle(random) end
  end

  local tryReact = Reactant._tryReact
  function Reactant:_tryReact(...)
    if self._order then self._reactionIndices = self._order:val() end
    return tryReact(self, ...)
  end
end

-- Allelopathic harvest: berries of one colour ripen at one rate, until some berry changes.
if level == 'allelopathic_harvest' then
  local Berry, Regrowth = registry.getComponent('Berry'), registry.getComponent('Regrowth')
  local rates = {}

  local countsToChange = Berry._getBerriesPerType
  function Berry:_getBerriesPerType()
    rates = {}
    return countsToChange(self)
  end

  local getProbability = Regrowth.getProbability
  function Regrowth:getProbability()
    local colour, config = self.gameObject:getComponent('Berry'):getBerryColorId(), self._config
    local known = rates[colour]
    if not (known and known.config.baseRate == config.baseRate
        and known.config.cubicRate == config.cubicRate
        and known.config.linearGrowth == config.linearGrowth) then
      known = {config = config, rate = getProbability(self)}
      rates[colour] = known
    end
    return known.rate
  end
end
