-- Reading single messages of a log.

-- The frames of a body that hold offsets[from] to offsets[to], or nothing if one is not there.
local function slice(body, first, offsets, from, to)
  local frames, at = {}, 1
  while from <= to and at + 4 <= #body do
    local place, size = struct.unpack('>BI4', body, at)
    if first + place == offsets[from] then
      frames[#frames + 1], from = string.sub(body, at, at + 4 + size), from + 1
    end
    at = at + 5 + size
  end
  return from > to and table.concat(frames)
end

-- Takes a log's keys, the bytes that there is room for, and a count of ascending offsets. Answers
-- with the entry of each chunk that has some, how many messages are sent of it, and their frames.
local function pick()
  local index, log, room, offsets, reply = next_key(), next_key(), next_number(), {}, {}
  for i = 1, next_number() do
    offsets[i] = next_number()
  end
  local from = 1
  while offsets[from] and room > 0 do
    local entry = call('ZRANGE', index, string.format('%d', offsets[from]), '+inf', 'BYSCORE', 'LIMIT', '0', '1')[1]
    if not entry then
      break
    end
    local first, last, count, inline = string.match(entry, '^(%d+) (%d+) %d+ %d+ (%d+) %d+ (=?)')
    while offsets[from] and offsets[from] < first + 0 do
      from = from + 1
    end
    local to = from - 1
    while offsets[to + 1] and offsets[to + 1] <= last + 0 do
      to = to + 1
    end
    if to >= from then
      local body, wanted = inline == '' and call('HGET', log, last), to - from + 1
      -- Cutting costs more than sending a chunk of which a sixth is wanted.
      local part = body and wanted * 6 < count + 0 and slice(body, first, offsets, from, to)
      reply[#reply + 1] = { entry, part and wanted or count + 0, part or body }
      room = room - #(part or body or entry)
    end
    from = to + 1
  end
  return reply
end
