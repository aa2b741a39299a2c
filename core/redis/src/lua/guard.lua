-- What a transaction's scripts check before they read or write.

local me = next_text()

-- Each of these takes a counted list from the arguments, whatever it finds.

local function versions_hold()
  local hold = true
  for _ = 1, next_number() do
    local topic, field, seen = next_key(), next_text(), next_text()
    hold = hold and (call('HGET', topic, field) or '') == seen
  end
  return hold
end

local function next_locks()
  local locks = {}
  for i = 1, next_number() do
    local topic, field = next_key(), next_text()
    locks[i] = { topic = topic, field = field, value = call('HGET', topic, field) }
  end
  return locks
end

local function any_holds_up(locks)
  for _, lock in ipairs(locks) do
    if lock.value and holds_up(lock.value, me) then
      return true
    end
  end
  return false
end

local function release(locks)
  for _, lock in ipairs(locks) do
    if lock.value and string.match(lock.value, '^%x+') == me then
      call('HDEL', lock.topic, lock.field)
    end
  end
end
