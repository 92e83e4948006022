-- KEYS: the format, the receipts, their order, the grant's marks, then a total for each charge.
-- ARGV: the time, the receipt (empty for a dry run), the most receipts to keep, the marking (JSON, or
-- empty for none), the key of the approval to spend (or empty), then for each charge: its window's length
-- (0 for a month) and origin, amount, max, max less amount, and refund_failed.
-- Returns 1 if all fit, 0 if not, or a counter.Hindrance negated; the time in seconds and microseconds;
-- then each total and its end.
--
-- Amounts have up to 19 digits and Lua's numbers are doubles, so amounts stay text here.
local DAY = 86400
local now, micros = clock()
local receipt, approval = ARGV[2], ARGV[5]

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

local instant, marking = now * 1000000 + micros, ARGV[4] ~= '' and cjson.decode(ARGV[4])

local function hindrance()
  local live = redis.call('ZRANGEBYSCORE', KEYS[4], '(' .. digits(instant), '+inf')
  local carried, count = {}, #live
  for _, name in ipairs(live) do
    carried[name] = true
  end
  local changed = marking.assumes and #marking.assumed ~= #live
  for _, name in ipairs(marking.assumed) do
    changed = changed or not carried[name]
  end
  for name in pairs(marking.set) do
    count = count + (carried[name] and 0 or 1)
  end
  return changed and '-1' or count > marking.most and '-2'
end

local function set_marks()
  redis.call('ZREMRANGEBYSCORE', KEYS[4], '-inf', digits(instant))
  for name, seconds in pairs(marking.set) do
    redis.call('ZADD', KEYS[4], 'GT', digits(instant + seconds * 1000000), name)
  end
  local last = redis.call('ZRANGE', KEYS[4], -1, -1, 'WITHSCORES')[2]
  redis.call('EXPIRE', KEYS[4], digits(math.ceil((tonumber(last) - instant) / 1000000) + 60))
end

local function approval_gone()
  local state, expires = unpack(redis.call('HMGET', approval, 'state', 'expires'))
  return (state ~= 'approved' or tonumber(expires) <= instant) and '-3'
end

local hindered = approval ~= '' and approval_gone() or marking and hindrance()
if hindered then
  return { hindered, digits(now), digits(micros) }
end

local charges, fits = {}, true
for i = 5, #KEYS do
  local length, origin, amount, max, room, refund_failed = unpack(ARGV, 6 * i - 24, 6 * i - 19)
  local c = { key = KEYS[i], length = tonumber(length), amount = amount, max = max, refund_failed = refund_failed }
  local ends, total, generation, last_max = unpack(redis.call('HMGET', c.key, 'ends', 'total', 'generation', 'max'))
  -- If the clock has been set back, the later window goes on.
  if ends and tonumber(ends) > now then
    c.ends, c.total, c.generation, c.last_max = tonumber(ends), total, generation, last_max
  else
    c.ends, c.total = c.length == 0 and end_of_month() or now - (now - origin) % c.length + c.length, '0'
  end
  fits = fits and at_most(c.total, room)
  table.insert(charges, c)
end

local writes = fits and receipt ~= ''
if writes and approval ~= '' then
  redis.call('HSET', approval, 'state', 'used')
end
if writes and marking and next(marking.set) then
  -- A server that is out of memory refuses only a script's first write, and only one that adds data.
  redis.call('SET', KEYS[1], '1')
  set_marks()
end
if writes and #charges > 0 then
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
    if c.max ~= c.last_max then
      redis.call('HSET', c.key, 'max', c.max)
    end
    local total = redis.call('HINCRBY', c.key, 'total', c.amount)
    c.total = total < 2 ^ 53 and digits(total) or redis.call('HGET', c.key, 'total')
    table.insert(record, { c.key, c.generation, c.amount, c.refund_failed })
  end
  redis.call('HSET', KEYS[2], receipt, cjson.encode(record))
  redis.call('ZADD', KEYS[3], digits(instant), receipt)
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
