-- Push a job's reply onto a list that expires if the submitter never pops it.
-- KEYS: the list. ARGV: the reply, ttl_seconds.
redis.call('PERSIST', KEYS[1]) -- See execute_ignoring_oom.lua.
redis.call('RPUSH', KEYS[1], ARGV[1])
return redis.call('EXPIRE', KEYS[1], ARGV[2])
