-- Keeps each sprite's image as it is drawn, and lists the images with the layers that use them.

local TileSet = require('common.tile_set').TileSet

local images, names = {}, {}

local initialise = TileSet.__init__
function TileSet:__init__(...)
  initialise(self, ...)
  local real = self._tileSet
  self.set = function() return real end
  self._tileSet = {setSprite = function(_, sprite)
    images[sprite.name] = sprite.image
    names[#names + 1] = sprite.name
    return real:setSprite(sprite)
  end}
end

local function flatten(values, out)
  for _, value in ipairs(values) do
    if type(value) == 'table' then flatten(value, out) else out[#out + 1] = value end
  end
  return out
end

local spriteImages = {}

-- Counts the states and beams that show each sprite in each layer.
function spriteImages.uses(world)
  local uses = {}
  for _, group in ipairs{world.states or {}, world.hits or {}} do
    for _, shown in next, group do
      if type(shown.sprite) == 'string' and type(shown.layer) == 'string' then
        local key = shown.sprite .. '\t' .. shown.layer
        uses[key] = (uses[key] or 0) + 1
      end
    end
  end
  return uses
end

-- Lines of `image, name, shape, values` in the order of drawing, and `use, name, layer, count`.
function spriteImages.describe(uses)
  local lines = {}
  for _, name in ipairs(names) do
    local shape, values = images[name]:shape(), flatten(images[name]:val(), {})
    lines[#lines + 1] = table.concat(
        {'image', name, table.concat(shape, ' '), table.concat(values, ' ')}, '\t')
  end
  for key, count in next, uses do lines[#lines + 1] = 'use\t' .. key .. '\t' .. count end
  return table.concat(lines, '\n')
end

return spriteImages
