-- Comes before every script. Names in capitals that no script sets come from `script.rs`.
--
-- Each command, argument, table and function adds to what a call costs, so the scripts that
-- publish, lease and ack use as few as they can. Numbers become text through '%d', because Lua's
-- own conversion keeps 14 digits and Redis's may write 3e+8.

local call = redis.call

local function server_time()
  local time = call('TIME')
  return time[1] * 1000000 + time[2]
end

-- A lock is "<owner> <expiry>". One that seems to outlast the longest there can be was taken
-- before the clock was set back.
local function holds_up(lock, me)
  local owner, expiry = string.match(lock, '^(%x+) (%d+)$')
  local left = expiry - server_time()
  return owner ~= me and left > 0 and left <= 10000000
end
