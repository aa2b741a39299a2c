-- Clears members of runs. A run is "<first> <due> <size of open> <open><holder>".
-- Each token comes once, with a count of spans and the ends of each. The answer is each run as it was.

local arguments, topic, runs, due = ARGV, KEYS[1], KEYS[2], KEYS[3]
local name, stamp = arguments[1], arguments[2]
local newest_field = 'newest:' .. name

local row = call('HMGET', topic, 'format', newest_field, 'lock:' .. name, 'whole_lock')
if row[1] ~= FORMAT then
  return 'missing'
elseif (row[3] and holds_up(row[3])) or (row[4] and holds_up(row[4])) then
  return 'locked'
end
local newest = row[2] or ''
local newest_token, newest_run = string.match(newest, '^(%d+) (.*)$')

-- Clears bits `from` to `to`, both within `open`.
local function without(open, from, to)
  local first_byte, last_byte = (from - from % 8) / 8 + 1, (to - to % 8) / 8 + 1
  local below = string.byte(open, first_byte) % 2 ^ (from % 8)
  local last = string.byte(open, last_byte)
  local above = last - last % 2 ^ (to % 8 + 1)
  local middle = first_byte == last_byte and string.char(below + above)
    or string.char(below) .. string.rep('\0', last_byte - first_byte - 1) .. string.char(above)
  return string.sub(open, 1, first_byte - 1) .. middle .. string.sub(open, last_byte + 1)
end

local reply, any_changed, at = { 'done' }, false, 3
while arguments[at] do
  local token, spans = arguments[at], arguments[at + 1]
  local run = token == newest_token and newest_run or call('HGET', runs, token)
  reply[#reply + 1] = run

  if run then
    local numbers, first, size = string.match(run, '^((%d+) %d+ (%d+) )')
    local was_open = string.sub(run, #numbers + 1, #numbers + size)
    local open = was_open
    for span = at + 2, at + 2 * spans, 2 do
      local from, to = math.max(arguments[span] - first, 0), math.min(arguments[span + 1] - first, #open * 8 - 1)
      if from <= to then
        open = without(open, from, to)
      end
    end

    if open ~= was_open then
      any_changed = true
      local left = string.find(open, '[^%z]') and numbers .. open .. string.sub(run, #numbers + #open + 1)
      if token == newest_token then
        newest = left and token .. ' ' .. left or ''
      elseif left then
        call('HSET', runs, token, left)
      else
        call('HDEL', runs, token)
        call('ZREM', due, token)
      end
    end
  end
  at = at + 2 + 2 * spans
end

if any_changed then
  call('HSET', topic, newest_field, newest, 'version:' .. name, stamp, 'subscriptions_version', stamp)
end
return reply
