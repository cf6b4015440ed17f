-- Says what each sprite of a Melting Pot level stands for, as lines of `sprite<tab>role`.

-- An object with no other components does nothing but stand there.
local PASSIVE = {
    StateManager = true, Transform = true, Appearance = true, AdditionalSprites = true,
    BeamBlocker = true, AllBeamBlocker = true, Animation = true,
}

local function isTransparent(object, sprite)
  if not object:hasComponent('Appearance') then return false end
  local looks = object:getComponent('Appearance')._config
  for i, name in ipairs(looks.spriteNames) do
    if name == sprite and looks.renderMode == 'ascii_shape' then
      local shape = looks.spriteShapes[i]
      for key in (type(shape) == 'table' and table.concat(shape) or shape):gmatch('%S') do
        local colour = looks.palettes[i][key] or looks.palettes[i][tonumber(key) or key]
        if type(colour) == 'table' and #colour > 0 and colour[4] ~= 0 then return false end
      end
      return true
    end
  end
  return looks.renderMode == 'invisible'
end

local function roleOf(object, sprite, layer, solidLayers)
  if object:hasComponent('Avatar') then return 'player' end
  if isTransparent(object, sprite) then return 'floor' end
  for _, component in ipairs(object:getComponents()) do
    if not PASSIVE[component.name] then return 'object' end
  end
  return solidLayers[layer] and 'wall' or 'floor'
end

return function(simulation)
  local solidLayers, roles, lines = {}, {}, {}
  for _, avatar in pairs(simulation:getAvatarGameObjects()) do
    for _, state in ipairs(avatar._stateManager._allStateConfigs) do
      solidLayers[state.layer or ''] = true
    end
  end
  -- Release 1 keeps its objects by name.
  for _, object in pairs(simulation:getAllGameObjects()) do
    for _, state in ipairs(object._stateManager._allStateConfigs) do
      if type(state.sprite) == 'string' and not roles[state.sprite] then
        roles[state.sprite] = roleOf(object, state.sprite, state.layer or '', solidLayers)
      end
    end
  end
  -- A player may see a sprite in another's place, such as itself in a colour of its own.
  for _, avatar in pairs(simulation:getAvatarGameObjects()) do
    for real, shown in pairs(avatar:getComponent('Avatar')._config.spriteMap or {}) do
      if type(shown) == 'string' then roles[shown] = roles[shown] or roles[real] end
    end
  end
  for sprite, role in pairs(roles) do table.insert(lines, sprite .. '\t' .. role) end
  return table.concat(lines, '\n')
end
