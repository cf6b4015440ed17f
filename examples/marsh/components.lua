require 'meltingpot.lua.levels.commons_harvest.components'

local class = require 'common.class'
local events = require 'system.events'
local Component = require('meltingpot.lua.modules.component').Component
local registry = require 'meltingpot.lua.modules.component_registry'

-- Charges each player who steps onto its object.
local Toll = class.Class(Component)

function Toll:__init__(kwargs)
  Toll.Base.__init__(self, {name = 'Toll'})
  self._cost = kwargs.cost
end

function Toll:onEnter(visitor, contact)
  if contact ~= 'avatar' then return end
  local avatar = visitor:getComponent('Avatar')
  avatar:addReward(-self._cost)
  events:add('toll_paid', 'dict', 'player_index', avatar:getIndex())
end

registry.registerAllComponents{Toll = Toll}
