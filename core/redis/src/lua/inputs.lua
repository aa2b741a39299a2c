-- For scripts that take any number of keys and arguments, in order.

local last_key, last_argument = 0, 0

local function next_key()
  last_key = last_key + 1
  return KEYS[last_key]
end

local function next_text()
  last_argument = last_argument + 1
  return ARGV[last_argument]
end

local function next_number()
  return tonumber(next_text())
end

-- A count, and then that many arguments. Lua unpacks fewer than 8,000.
local function next_list()
  local count = next_number()
  last_argument = last_argument + count
  return unpack(ARGV, last_argument - count + 1, last_argument)
end
