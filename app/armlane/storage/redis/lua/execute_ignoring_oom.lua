-- Execute a command even when Redis exceeds maxmemory.
-- KEYS: the command's key. ARGV: the command's name, then its other arguments.
-- Redis applies the limit only up to a script's first write, and PERSIST is a write that it
-- always permits because it allocates nothing.
redis.call('PERSIST', KEYS[1])
return redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))
