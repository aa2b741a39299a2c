-- Answers a transaction's queries, if what it has read so far still holds.
-- The first read of an attempt may also wait for locks and take them.

if not versions_hold() then
  return { 'conflict' }
end
local honoured, wanted, lock_for, clock = next_locks(), next_locks(), next_number(), next_number()
if any_holds_up(honoured) then
  -- Waiting with locks in hand could deadlock.
  release(wanted)
  return { 'locked' }
end
local now = server_time()
for _, lock in ipairs(wanted) do
  if not (lock.value and holds_up(lock.value, me)) and call('EXISTS', lock.topic) == 1 then
    call('HSET', lock.topic, lock.field, string.format('%s %d', me, now + lock_for))
  end
end

local queries = { pick = pick }

function queries.command()
  local name, key = next_text(), next_key()
  return call(name, key, next_list())
end

function queries.snapshot()
  return snapshot(next_text(), next_number(), next_key(), next_key(), next_key(), next_key(), next_key(), next_key())
end

function queries.runs()
  local due, runs = next_key(), next_key()
  local tokens = call('ZRANGE', due, next_text(), next_text())
  return { tokens, values_of(runs, tokens) }
end

function queries.scans()
  local index, hash, places, room, answers = next_key(), next_key(), next_number(), next_number(), {}
  for i = 1, next_number() do
    local from, to, limit = next_text(), next_text(), next_number()
    if places > 0 and room > 0 then
      local pairs = {}
      for _, key in ipairs(call('ZRANGE', index, from, to, 'BYLEX', 'LIMIT', '0', math.min(limit, places))) do
        local value = call('HGET', hash, key)
        pairs[#pairs + 1], pairs[#pairs + 2] = key, value
        places, room = places - 1, room - #(value or '')
        if room <= 0 then
          break
        end
      end
      answers[i] = pairs
    end
  end
  return answers
end

function queries.chunks()
  local chunks, index, log, room, cached = {}, next_key(), next_key(), next_number(), next_text()
  local reached = 0
  for _ = 1, next_number() do
    reached, room = read_chunks(chunks, index, log, math.max(next_number(), reached), next_number(), room, cached)
  end
  return chunks
end

local reply = { 'done', clock or now }
for query in next_text do
  reply[#reply + 1] = queries[query]()
end
return reply
