-- Observations that the prelude adds to a level's own.

local tensor = require 'system.tensor'
local tile = require 'system.tile'

local observations = {}

-- Melting Pot reports POSITION and ORIENTATION only when a config is edited for debugging.
function observations.addPoses(list, simulation)
  local present, compass = {}, {N = 0, E = 1, S = 2, W = 3}
  for _, observation in ipairs(list) do present[observation.name] = true end
  local function add(name, shape, func)
    if present[name] then return end
    table.insert(list, {name = name, type = 'Int32s', shape = shape, func = func})
  end
  for _, avatar in pairs(simulation:getAvatarGameObjects()) do
    local seat = avatar:getComponent('Avatar'):getIndex()
    add(seat .. '.POSITION', {2}, function() return tensor.Int32Tensor(avatar:getPosition()) end)
    add(seat .. '.ORIENTATION', {}, function() return compass[avatar:getOrientation()] end)
    add('prelude.' .. seat .. '.OWN_CELL', {2}, function()
      local view = avatar:getComponent('Avatar')._config.view
      if not view.centered then return tensor.Int32Tensor{view.forward, view.left} end
      -- The engine pads a centred view to a square.
      local reach = math.max(view.forward, view.backward, view.left, view.right)
      return tensor.Int32Tensor{reach, reach}
    end)
    add('prelude.' .. seat .. '.PRESENT', {}, function()
      return type(avatar:getLayer()) == 'string' and 1 or 0
    end)
  end
end

-- While this is set, a scene hands back the sprites that it was asked to draw.
local skipDrawing = false
local newScene = tile.Scene
tile.Scene = function(options)
  local scene = newScene(options)
  return {
      shape = function() return scene:shape() end,
      render = function(_, sprites) return skipDrawing and sprites or scene:render(sprites) end,
  }
end

local function byKeyAndSeat(list, seats)
  local groups = {}
  for _, observation in ipairs(list) do
    local seat, key = observation.name:match('^(%d+)%.(.*)$')
    if seat and tonumber(seat) <= seats then
      groups[key] = groups[key] or {count = 0}
      groups[key][tonumber(seat)] = observation
      groups[key].count = groups[key].count + 1
    end
  end
  return groups
end

local TENSORS = {Doubles = 'DoubleTensor', Int32s = 'Int32Tensor', Int64s = 'Int64Tensor'}

local function stacked(name, group, like)
  local kind, seats = TENSORS[like.type] or like.type:match('^tensor%.(.*)$'), group.count
  if not kind then return nil end
  local shape, rows, all = {seats, unpack(like.shape)}, {}, nil
  return {
      name = 'prelude.ALL.' .. name,
      type = 'tensor.' .. kind,
      shape = shape,
      func = function(grid)
        if not all then
          all = tensor[kind](unpack(shape))
          for seat = 1, seats do rows[seat] = all(seat) end
        end
        for seat = 1, seats do
          local value = group[seat].func(grid)
          if type(value) == 'userdata' then rows[seat]:copy(value) else rows[seat]:val(value) end
        end
        return all
      end,
  }
end

-- `prelude.ALL.KEY` is every seat's KEY, which saves a call from Python for each seat.
-- `prelude.ALL.SPRITES` is what each RGB would be drawn from, where the stock avatar draws it.
function observations.addStacks(list, seats)
  local groups = byKeyAndSeat(list, seats)
  for key, group in pairs(groups) do
    if group.count == seats then list[#list + 1] = stacked(key, group, group[1]) end
  end

  for seat = 1, seats do
    local view = groups.RGB and groups.LAYER and groups.RGB[seat]
    local source = view and debug.getinfo(view.func, 'S').source or ''
    if not source:find('modules/avatar_library.lua$') and not source:find('/avatar.lua$') then
      return
    end
  end
  local sprites = stacked('SPRITES', groups.RGB, groups.LAYER[1])
  local read = sprites.func
  sprites.func = function(grid)
    skipDrawing = true
    local all = read(grid)
    skipDrawing = false
    return all
  end
  table.insert(list, sprites)
end

return observations
