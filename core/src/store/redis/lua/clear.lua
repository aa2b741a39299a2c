-- Clears members of runs. A run is "<first> <due> <size of open> <open><holder>".
-- Each token comes once, with spans of offsets. The answer has a 1 or a 0 for each offset.

local topic, runs, due = next_key(), next_key(), next_key()
local format, stamp, name = next_text(), next_text(), next_text()

local row = redis.call('HMGET', topic, 'format', 'lock:' .. name, 'whole_lock')
if row[1] ~= format then
  return { 'missing' }
elseif holds_up(row[2]) or holds_up(row[3]) then
  return { 'locked' }
end

local band, lshift, floor = bit.band, bit.lshift, math.floor
local answers, answered, any_changed = {}, 0, false
for _ = 1, next_number() do
  local token = next_text()
  local run = redis.call('HGET', runs, token) or '0 0 0 '
  local first, size, open_at = string.match(run, '^(%d+) %d+ (%d+) ()')
  local open, changed = { string.byte(run, open_at, open_at + size - 1) }, false

  for _ = 1, next_number() do
    -- Capped, because a made-up offset past 2^53 would not grow by adding 1.
    local from = math.min(next_number() - first, 1000000)
    for member = from, from + next_number() - 1 do
      local at, mask = floor(member / 8) + 1, lshift(1, member % 8)
      answered = answered + 1
      if band(open[at] or 0, mask) ~= 0 then
        open[at], answers[answered], changed = open[at] - mask, '1', true
      else
        answers[answered] = '0'
      end
    end
  end

  if changed and math.max(unpack(open)) == 0 then
    redis.call('HDEL', runs, token)
    redis.call('ZREM', due, token)
  elseif changed then
    local before, after = string.sub(run, 1, open_at - 1), string.sub(run, open_at + size)
    redis.call('HSET', runs, token, before .. string.char(unpack(open)) .. after)
  end
  any_changed = any_changed or changed
end

if any_changed then
  redis.call('HSET', topic, 'version:' .. name, stamp, 'subscriptions_version', stamp)
end
return { 'done', table.concat(answers) }
