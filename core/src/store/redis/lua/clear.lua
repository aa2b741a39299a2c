-- Clears members of runs. A run is "<first> <due> <size of open> <open><holder>".
-- Each token comes once, with spans of offsets. The answer is each run as it was.

local topic, runs, due = next_key(), next_key(), next_key()
local format, stamp, name = next_text(), next_text(), next_text()

local row = redis.call('HMGET', topic, 'format', 'lock:' .. name, 'whole_lock')
if row[1] ~= format then
  return { 'missing' }
elseif holds_up(row[2]) or holds_up(row[3]) then
  return { 'locked' }
end

-- Clears bits `from` to `to`, both within `open`.
local function without(open, from, to)
  local first_byte, last_byte = math.floor(from / 8) + 1, math.floor(to / 8) + 1
  local below = bit.band(string.byte(open, first_byte), 2 ^ (from % 8) - 1)
  local above = bit.band(string.byte(open, last_byte), 256 - 2 ^ (to % 8 + 1))
  local middle = first_byte == last_byte and string.char(below + above)
    or string.char(below) .. string.rep('\0', last_byte - first_byte - 1) .. string.char(above)
  return string.sub(open, 1, first_byte - 1) .. middle .. string.sub(open, last_byte + 1)
end

local reply, any_changed = { 'done' }, false
for i = 1, next_number() do
  local token = next_text()
  local run = redis.call('HGET', runs, token)
  reply[i + 1] = run
  local numbers, first, size = string.match(run or '0 0 0 ', '^((%d+) %d+ (%d+) )')
  local was_open = string.sub(run or '', #numbers + 1, #numbers + size)

  local open = was_open
  for _ = 1, next_number() do
    local from, to = math.max(next_number() - first, 0), math.min(next_number() - first, #open * 8 - 1)
    if from <= to then
      open = without(open, from, to)
    end
  end

  if open ~= was_open then
    any_changed = true
    if string.find(open, '[^%z]') then
      redis.call('HSET', runs, token, numbers .. open .. string.sub(run, #numbers + #open + 1))
    else
      redis.call('HDEL', runs, token)
      redis.call('ZREM', due, token)
    end
  end
end

if any_changed then
  redis.call('HSET', topic, 'version:' .. name, stamp, 'subscriptions_version', stamp)
end
return reply
