-- Dedup ids, as `dedup.rs` lays them out. `digests` and `messages` have 16 bytes for each.

-- Answers with the stored use of each, if one is within the window. Otherwise its second answer is
-- the fields and values for `remember`, in groups.
local function first_uses(hash, digests, messages, now, window)
  local at, groups, earlier, is_repeat = string.format('%d', now), {}, {}, false
  for from = 1, #digests, DIGESTS_BYTES do
    local keys, fields = {}, {}
    for place = from, math.min(from + DIGESTS_BYTES - 1, #digests), 16 do
      local key, count = string.sub(digests, place, place + 15), #keys
      keys[count + 1] = key
      fields[2 * count + 1], fields[2 * count + 2] = key, string.sub(messages, place, place + 15) .. at
    end
    for _, use in ipairs(call('HMGET', hash, unpack(keys))) do
      local is_recent = use and string.sub(use, 17) + window > now
      earlier[#earlier + 1], is_repeat = is_recent and use, is_repeat or is_recent
    end
    groups[#groups + 1] = fields
  end
  return is_repeat and earlier, groups
end

local function remember(hash, index, digests, groups, now)
  for i, fields in ipairs(groups) do
    call('HSET', hash, unpack(fields))
    call('ZADD', index, string.format('%d', now), string.sub(digests, (i - 1) * DIGESTS_BYTES + 1, i * DIGESTS_BYTES))
  end
end
