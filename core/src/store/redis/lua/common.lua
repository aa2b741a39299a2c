-- Comes before every script. Scripts take their keys and arguments in order, with these.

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

-- Lua's own conversion keeps 14 digits, and Redis's may write 3e+8.
local function digits(number)
  return string.format('%d', number)
end

local function server_time()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- A lock is "<owner> <expiry>". One that seems to outlast the longest there can be was taken
-- before the clock was set back.
local function holds_up(lock, me)
  if not lock then
    return false
  end
  local owner, expiry = string.match(lock, '^(%x+) (%d+)$')
  local left = expiry - server_time()
  return owner ~= me and left > 0 and left <= 10000000
end
