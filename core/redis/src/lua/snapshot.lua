-- What the rules usually read of a topic and a subscription. `transaction/seen.rs` takes it apart.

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

-- All of a map's keys and values, if it is small.
local function small_map(index, hash)
  if call('ZCARD', index) > FEW_PAIRS then
    return false
  end
  local bytes = 0
  for _, key in ipairs(call('HKEYS', hash)) do
    bytes = bytes + call('HSTRLEN', hash, key)
    if bytes > FEW_BYTES then
      return false
    end
  end
  return call('HGETALL', hash)
end

local function snapshot(name, most_runs, topic, due, runs, notes, open_index, open)
  local fields = { unpack(TOPIC_FIELDS) }
  for _, kind in ipairs(SUBSCRIPTION_FIELDS) do
    fields[#fields + 1] = kind .. name
  end
  local tokens = call('ZRANGE', due, '0', most_runs - 1)
  return {
    call('HMGET', topic, unpack(fields)),
    call('LRANGE', notes, '0', '-1'),
    tokens,
    values_of(runs, tokens),
    small_map(open_index, open),
  }
end
