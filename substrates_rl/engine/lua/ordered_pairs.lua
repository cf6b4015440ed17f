-- A `pairs` that visits keys in sorted order, numbers first.
--
-- LuaJIT's own order differs from one Lua state to the next, and levels draw random numbers inside
-- such loops, so one seed would give different episodes.

local next, type, sort, unorderedPairs = next, type, table.sort, pairs

local function precedes(a, b)
  local kind = type(a)
  if kind ~= type(b) then return kind < type(b) end
  if kind == 'number' or kind == 'string' then return a < b end
  return tostring(a) < tostring(b)
end

return function(t)
  local count, inOrder = 0, true
  for key in unorderedPairs(t) do
    count = count + 1
    if key ~= count then inOrder = false end
  end
  if inOrder or count == 1 then return next, t, nil end

  local keys, kind, mixed = {}, type((next(t))), false
  count = 0
  for key in unorderedPairs(t) do
    count = count + 1
    keys[count] = key
    if type(key) ~= kind then mixed = true end
  end
  if mixed or (kind ~= 'string' and kind ~= 'number') then sort(keys, precedes) else sort(keys) end

  local position = 0
  return function()
    -- As with `next`, a key that was cleared during the loop is skipped.
    while position < count do
      position = position + 1
      local key = keys[position]
      local value = rawget(t, key)
      if value ~= nil then return key, value end
    end
  end
end
