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

local function values_of(hash, fields)
  local values = {}
  for from = 1, #fields, 1000 do
    local more = call('HMGET', hash, unpack(fields, from, math.min(#fields, from + 999)))
    for i = 1, #more do
      values[from + i - 1] = more[i]
    end
  end
  return values
end

local queries = {}

function queries.command()
  local name, key = next_text(), next_key()
  return call(name, key, next_list())
end

-- Ranges of a sorted set, each with what a hash holds for its members.
function queries.ranges()
  local index, hash, answers = next_key(), next_key(), {}
  for i = 1, next_number() do
    local members = call('ZRANGE', index, next_list())
    answers[i] = { members, values_of(hash, members) }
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
