-- Logs when players leave the map and come back. Only a change of state can cause either.

local Avatar = require('meltingpot.lua.modules.avatar_library').Avatar

local presence, log, isAbsent, hasChanged, steps = {}, {}, {}, true, 0

local onStateChange = Avatar.onStateChange
function Avatar:onStateChange(...)
  hasChanged = true
  if onStateChange then return onStateChange(self, ...) end
end

function presence.afterStep(simulation)
  steps = steps + 1
  if not hasChanged then return end
  hasChanged = false
  for _, avatar in next, simulation:getAvatarGameObjects() do
    local seat = avatar:getComponent('Avatar'):getIndex()
    local isPresent = type(avatar:getLayer()) == 'string'
    if isPresent == (isAbsent[seat] or false) then
      isAbsent[seat] = not isPresent
      table.insert(log, steps .. ' ' .. seat .. ' ' .. tostring(isPresent))
    end
  end
end

presence.observation = {
    name = 'prelude.PRESENCE',
    type = 'String',
    shape = {0},
    func = function() return table.concat(log, '\n') end,
}

return presence
