-- Shows what a user's Lua prints and logs on standard error, which leaves standard output to JSON.

local isUsers = ...

local helpers = require 'common.helpers'

io.output(io.stderr)
require('common.log').setOutput(io.stderr)

function print(...)
  if not isUsers or ... == 'INIT ADD SPRITES' then return end  -- Melting Pot's only print.
  local parts = {}
  for i = 1, select('#', ...) do parts[i] = tostring((select(i, ...))) end
  io.stderr:write(table.concat(parts, '\t') .. '\n')
end

local printsBySource = {}
local function prints(source)
  if printsBySource[source] == nil then
    local file = io.open((source:gsub('^@', '')))
    printsBySource[source] = file ~= nil and file:read('*a'):find('%f[%w_]print%s*%(') ~= nil
    if file then file:close() end
  end
  return printsBySource[source]
end

-- Levels describe their whole world for log calls that drop the text, which can cost more than an
-- episode. So only a file that prints gets that text. `tables.tostring` stays: game logic uses it.
local describe = helpers.tostring
function helpers.tostring(value, ...)
  if type(value) ~= 'table' then return tostring(value) end
  return isUsers and prints(debug.getinfo(2, 'S').source) and describe(value, ...) or '{...}'
end
