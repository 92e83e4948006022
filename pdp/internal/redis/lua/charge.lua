-- KEYS: the format, the receipts, their order, then a total for each charge.
-- ARGV: the time, the receipt (empty for a dry run), the most receipts to keep, then for each charge:
-- its window's length (0 for a month) and origin, amount, max, max less amount, and refund_failed.
-- Returns whether all fit, the time in seconds and microseconds, then each total and its end.
--
-- Amounts have up to 19 digits and Lua's numbers are doubles, so amounts stay text here.
local DAY = 86400
local now, micros = clock()
local receipt = ARGV[2]

local function end_of_month()
  local year, ends = 1970, 0
  while true do
    local leap = year % 4 == 0 and (year % 100 ~= 0 or year % 400 == 0)
    for _, days in ipairs({ 31, leap and 29 or 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }) do
      ends = ends + days * DAY
      if ends > now then
        return ends
      end
    end
    year = year + 1
  end
end

local function at_most(total, room)
  return room:sub(1, 1) ~= '-' and (#total < #room or #total == #room and total <= room)
end

local charges, fits = {}, true
for i = 4, #KEYS do
  local length, origin, amount, max, room, refund_failed = unpack(ARGV, 6 * i - 20, 6 * i - 15)
  local c = { key = KEYS[i], length = tonumber(length), amount = amount, max = max, refund_failed = refund_failed }
  local ends, total, generation = unpack(redis.call('HMGET', c.key, 'ends', 'total', 'generation'))
  -- If the clock has been set back, the later window goes on.
  if ends and tonumber(ends) > now then
    c.ends, c.total, c.generation = tonumber(ends), total, generation
  else
    c.ends, c.total = c.length == 0 and end_of_month() or now - (now - origin) % c.length + c.length, '0'
  end
  fits = fits and at_most(c.total, room)
  table.insert(charges, c)
end

if fits and receipt ~= '' then
  mark_format()
  local record = {}
  for _, c in ipairs(charges) do
    if not c.generation then
      -- No later total has this generation, so a refund cannot reach one that replaced its own.
      c.generation = receipt
      redis.call('HSET', c.key, 'ends', digits(c.ends), 'total', '0', 'generation', receipt)
      -- It outlives its window by up to a minute, in case a node with a slower clock takes over.
      redis.call('EXPIRE', c.key, digits(c.ends - now + (c.length == 0 and 60 or math.min(c.length, 60))))
    end
    redis.call('HSET', c.key, 'max', c.max)
    redis.call('HINCRBY', c.key, 'total', c.amount)
    c.total = redis.call('HGET', c.key, 'total')
    table.insert(record, { c.key, c.generation, c.amount, c.refund_failed })
  end
  redis.call('HSET', KEYS[2], receipt, cjson.encode(record))
  redis.call('ZADD', KEYS[3], digits(now * 1000000 + micros), receipt)
  if redis.call('ZCARD', KEYS[3]) > tonumber(ARGV[3]) then
    redis.call('HDEL', KEYS[2], redis.call('ZPOPMIN', KEYS[3])[1])
  end
end

local reply = { fits and '1' or '0', digits(now), digits(micros) }
for _, c in ipairs(charges) do
  table.insert(reply, c.total)
  table.insert(reply, digits(c.ends))
end
return reply
