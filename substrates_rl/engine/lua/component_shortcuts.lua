-- As shortcuts.lua, for single components: the same results and random draws, with less work.

local level, schedule = ...

local random = require 'system.random'
local tensor = require 'system.tensor'
local registry = require 'meltingpot.lua.modules.component_registry'

local Simulation = require('meltingpot.lua.modules.base_simulation').BaseSimulation

local class, uniformReal = registry.getComponent, random.uniformReal
local StateManager = class('StateManager')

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

local longNames = setmetatable({}, {__index = function(known, manager)
  known[manager] = {}
  return known[manager]
end})
local setState = StateManager.setState
function StateManager:setState(grid, state)
  local long = state and longNames[self][state]
  if long then return grid:setState(self.gameObject._transform._variables.piece, long) end
  setState(self, grid, state)
  if state then longNames[self][state] = self:getUniqueState(state) end
end

-- Every cell of water takes its next state every few steps.
schedule.editUpdaters(class('Animation'), function(self, spec)
  local callback, object, long, variables = spec.updateFn, self.gameObject, nil, nil
  function spec.updateFn()
    if long then return object._grid:setState(variables.piece, long) end
    -- The first call shows which state this updater sets.
    function object:setState(state) long = self:getUniqueState(state) end
    callback()
    object.setState, variables = nil, object._transform._variables
    object._grid:setState(variables.piece, long)
  end
end)

local function always() return true end
local levels = {}

function levels.grid_land()
  local Reactant, Product = class('Reactant'), class('Product')

  -- Every cell shuffles its reactions on every step, but seldom reads them.
  local update = Reactant.update
  function Reactant:update()
    local ranks = self._ranks
    if not ranks then
      local config = self._config
      if not (config.shuffleReactionCheckOrder and config.priorityMode) then return update(self) end
      self._order, ranks = tensor.Int64Tensor(self._reactionIndices), {}
      local first = 1
      for _, size in ipairs(self._algebra.numReactionsPerPriority) do
        if size > 1 then table.insert(ranks, self._order:narrow(1, first, size)) end
        first = first + size
      end
      self._ranks, self._shuffle = ranks, self._order.shuffle
    end
    for rank = 1, #ranks do self._shuffle(ranks[rank], random) end
    self._blocked = false
  end

  -- Most tries fail, which one count of the neighbours' states shows for all reactions at once.
  local needsByState
  local function canReact(self)
    if not needsByState then
      needsByState = {}
      for _, reaction in ipairs(self._algebra._config.reactions) do
        for state in next, reaction.reactants.stateToNumRequired do
          needsByState[state] = needsByState[state] or {}
          table.insert(needsByState[state], reaction.reactants.stateToNumRequired)
        end
      end
    end
    local candidates, counts = needsByState[self.gameObject:getState()], {}
    if not candidates then return false end
    for _, cell in ipairs(self.gameObject:getComponent('Cell'):getNeighbors()) do
      local state = cell:getState()
      counts[state] = (counts[state] or 0) + 1
    end
    for _, needs in ipairs(candidates) do
      local isMet = true
      for state, count in next, needs do isMet = isMet and (counts[state] or 0) >= count end
      if isMet then return true end
    end
    return false
  end

  local tryReact = Reactant._tryReact
  function Reactant:_tryReact(...)
    if not canReact(self) then return end
    if self._order then self._reactionIndices = self._order:val() end
    return tryReact(self, ...)
  end

  schedule.sleeps(Product, function(self)
    return not self._transitionedThisStep and self._nextState == nil
        and self.gameObject:getState() ~= self._config.activatedState
  end, {'activate', 'onStateChange'})
end

function levels.allelopathic_harvest()
  local Berry, Regrowth = class('Berry'), class('Regrowth')

  -- Berries of one colour ripen at one rate, until some berry changes.
  local rates = {}
  schedule.before(Berry, '_getBerriesPerType', function() rates = {} end)
  function Regrowth:update()
    self._countdown = self._countdown - 1
    if self._countdown > 0 then return end
    local berry, config = self._berry, self._config
    if not berry then
      berry = self.gameObject:getComponent('Berry')
      self._berry = berry
      self._kind = config.baseRate .. ' ' .. config.cubicRate .. ' ' .. tostring(config.linearGrowth)
    end
    local byColour, colour = rates[self._kind], berry._variables.colorId
    if not byColour then
      byColour = {}
      rates[self._kind] = byColour
    end
    byColour[colour] = byColour[colour] or self:getProbability()
    if uniformReal(random, 0, 1) < byColour[colour] and not berry:isRipe() then berry:ripen() end
  end

  schedule.sleeps(class('Coloring'), function(self) return self._alreadyHit == false end, {'onHit'})
end

-- An eaten apple sets its state, and its grass's, on every step. They seldom change.
function levels.commons_harvest()
  local Regrow = class('DensityRegrow')
  local update = Regrow.update
  schedule.before(Regrow, 'onStateChange', function(self)
    self._shown = nil
    schedule.wake(self)
  end)
  function Regrow:update()
    local near = self._variables.pieceToNumNeighbors[self._piece]
    if self._shown and near == self._shown then return end
    local object = self.gameObject
    if object:getLayer() ~= 'logic' then return schedule.SLEEP end
    self._piece = object:getPiece()
    near = self._variables.pieceToNumNeighbors[self._piece]
    if object:getState() == self._config.waitState .. '_' .. near then
      self._shown = near
    else
      update(self)
    end
  end
end

function levels.gift_refinements()
  local Regrow = class('FixedRateRegrow')
  function Regrow:onStateChange()
    self._rate = nil
    schedule.wake(self)
  end
  function Regrow:update()
    local rate = self._rate
    if not rate then
      if self.gameObject:getState() ~= self._config.waitState then return schedule.SLEEP end
      rate = self._config.regrowRate
      self._rate = rate
    end
    if uniformReal(random, 0, 1) < rate
        and not self.gameObject:getComponent('Transform'):queryPosition('upperPhysical') then
      self.gameObject:setState(self._config.liveState)
    end
  end
end

function levels.territory()
  schedule.sleeps(class('Resource'), function(self)
    return self._health >= self._config.initialHealth
  end, {'onHit'})

  -- An indicator sets its state on every step, and mostly to the one that it has.
  local Indicator = class('RewardIndicator')
  local update = Indicator.update
  function Indicator:update()
    local resource = self._resource or self._pairedResource:getComponent('Resource')
    self._resource, resource._indicator = resource, self
    local isActive = resource._rewardingStatus == 'active'
    local shown = isActive and resource.gameObject:getState()
    if shown ~= self._shown then
      self._shown = shown
      update(self)
    end
    return schedule.SLEEP
  end
  local function wakeIndicator(resource)
    if resource._indicator then schedule.wake(resource._indicator) end
  end
  schedule.before(class('Resource'), 'onHit', wakeIndicator)
  schedule.before(class('Resource'), 'onStateChange', wakeIndicator)
  schedule.editUpdaters(class('Resource'), function(self, spec)
    local callback = spec.updateFn
    function spec.updateFn()
      local status = self._rewardingStatus
      callback()
      if status ~= self._rewardingStatus then wakeIndicator(self) end
    end
  end)
end

function levels.daycare()
  schedule.batchesMarked(class('Graspable'), {'onHit'})

  -- A fruit looks for its tree on every step, but trees appear only as the episode starts.
  local looks = 0
  schedule.batches(class('FruitType'), function(callbacks, simulation)
    looks = looks + 1
    if looks > 3 then return end
    for _, object in ipairs(simulation:getAllGameObjectsWithComponent('FruitType')) do
      if object:getState() == 'fruitWait' then callbacks[object:getComponent('FruitType')]() end
    end
  end)
end

function levels.factory_of_the_commons()
  schedule.batchesMarked(class('Graspable'), {'pickUp', 'setGrasped'})
  for _, name in ipairs{'ObjectJumpAnimation', 'SecondObjectJumpAnimation'} do
    schedule.sleeps(class(name), function(self) return self._counter < 0 end, {'startJump'})
  end
  schedule.sleeps(
      class('ReceiverDropAnimation'), function(self) return self._counter < 0 end, {'startFall'})

  -- A dispenser has work only while some hopper is full.
  local receivers = {}
  schedule.before(class('Receiver'), 'awake', function(self) table.insert(receivers, self) end)
  schedule.editUpdaters(class('DispenserIndicator'), function(_, spec)
    local callback = spec.updateFn
    function spec.updateFn()
      for i = 1, #receivers do
        if receivers[i]:hasNeededObjects() then return callback() end
      end
    end
  end)
end

function levels.trade()
  local Harvestable = class('Harvestable')
  schedule.mutes(Harvestable, 'treeWait')
  schedule.sleeps(Harvestable, function(self)
    return self.gameObject:getComponent('FruitType'):isRipe()
  end, {'_harvest'})
  schedule.batchesUnderAvatars(class('TraversalCost'), always)
end

local function paintball(manager, read)
  schedule.batchesUnderAvatars(class('Ground'), function(self)
    return self._teamNames[self.gameObject:getState()]
  end)
  local shown
  schedule.batches(class('ControlIndicator'), function(callbacks, simulation)
    local source = simulation:getSceneObject():getComponent(manager)
    if source[read](source) == shown then return end
    shown = source[read](source)
    for _, object in ipairs(simulation:getAllGameObjectsWithComponent('ControlIndicator')) do
      callbacks[object:getComponent('ControlIndicator')]()
    end
  end)
end
function levels.paintball__capture_the_flag() paintball('FlagManager', 'getFlagControlState') end
function levels.paintball__king_of_the_hill() paintball('HillManager', 'getTeamInControl') end

function levels.externality_mushrooms()
  schedule.batchesMarked(class('MushroomGrowable'), {'onStateChange'})
end

function levels.collaborative_cooking()
  schedule.batchesMarked(class('Container'), {'onHit'})
end

function levels.coop_mining()
  schedule.sleeps(class('Ore'), function(self) return self._miningCountdown <= 0 end, {'addMiner'})
end

-- Each player looks through every player's window, to count the steps in which it is seen.
function levels.hidden_agenda()
  local Avatar, seen = class('Avatar'), {}
  local query, isCounting = Avatar.queryPartialObservationWindow, false
  schedule.before(Simulation, 'update', function() seen = {} end)
  function Avatar:queryPartialObservationWindow(layer)
    if not isCounting then return query(self, layer) end
    seen[self] = seen[self] or query(self, layer)
    return seen[self]
  end
  local Role = class('Role')
  local visionTime = Role.visionTime
  function Role:visionTime()
    isCounting = true
    visionTime(self)
    isCounting = false
  end
end

if levels[level] then levels[level]() end
