-- KEYS: the format, the blocks. ARGV: the time, the selector, the block, the most blocks to keep.
-- Returns 0 if there is no room.
--
-- A server that is out of memory lets a script go on once it has written, so deleting first keeps
-- the emergency stop working there.
redis.call('HDEL', KEYS[2], ARGV[2])
if redis.call('HLEN', KEYS[2]) >= tonumber(ARGV[4]) then
  return 0
end
mark_format()
return redis.call('HSET', KEYS[2], ARGV[2], ARGV[3])
