-- Reading a log. Its index holds one outline for each chunk, scored by the chunk's last offset:
-- "<first> <last> <count> <published_at> <size> <stamp>".

local function values_of(hash, fields)
  if #fields == 0 then
    return {}
  end
  local values = redis.call('HMGET', hash, unpack(fields, 1, math.min(#fields, 1000)))
  for from = 1001, #fields, 1000 do
    local more = redis.call('HMGET', hash, unpack(fields, from, math.min(#fields, from + 999)))
    for i = 1, #more do
      values[from + i - 1] = more[i]
    end
  end
  return values
end

-- `cached` is the outline of a chunk whose body the client already has.
local function start_reading(index, log, max_bytes, cached)
  return { index = index, log = log, room = max_bytes, cached = cached, next = 0, outlines = {}, fields = {} }
end

-- Adds the chunks that overlap the offsets from `from` up to `stop`, while there is room.
local function find_chunks(reading, from, stop)
  from = math.max(from, reading.next)
  local outlines, fields, page = reading.outlines, reading.fields, 1
  while from < stop and reading.room > 0 do
    local found = redis.call('ZRANGE', reading.index, digits(from), '+inf', 'BYSCORE', 'LIMIT', '0', digits(page))
    local page_from = from
    for _, outline in ipairs(found) do
      local first, last, size = string.match(outline, '^(%d+) (%d+) %d+ %d+ (%d+)')
      if tonumber(first) >= stop then
        return
      end
      outlines[#outlines + 1] = outline
      if outline ~= reading.cached then
        fields[#fields + 1] = last
      end
      from = last + 1
      reading.next, reading.room = from, reading.room - size
      if from >= stop or reading.room <= 0 then
        return
      end
    end
    if #found < page then
      return
    end
    -- The next chunks are likely to be as long as these.
    page = math.min(math.ceil((stop - from) * page / (from - page_from)), 1000)
  end
end

-- The outlines as lines of one text, and the bodies but for the cached one.
local function finish_reading(reading)
  return { table.concat(reading.outlines, '\n'), values_of(reading.log, reading.fields) }
end
