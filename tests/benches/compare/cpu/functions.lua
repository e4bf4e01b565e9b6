#!lua name=workloads

redis.register_function('get', function(keys)
    return redis.call('GET', keys[1])
end)

-- Counts a request against each key's limit, and gives the least that is left.
redis.register_function('limit', function(keys, args)
    local cost, left = tonumber(args[1]), tonumber(args[3])
    for _, key in ipairs(keys) do
        local count = redis.call('INCRBY', key, cost)
        if count == cost then
            redis.call('EXPIRE', key, args[2])
        end
        left = math.min(left, args[3] - count)
    end
    return {left >= 0 and 1 or 0, left}
end)

-- Stores a job's options and reads them back, through both of the encodings that job queues use.
redis.register_function('job', function(keys, args)
    local options = {}
    for at = 1, #args, 2 do
        options[args[at]] = args[at + 1]
    end
    options = cmsgpack.unpack(cmsgpack.pack(options))
    local attempt = redis.call('HINCRBY', keys[1], 'attempts', 1)
    redis.call('HSET', keys[1], 'options', cjson.encode(options), 'token', keys[1] .. ':' .. attempt)
    return cjson.decode(redis.call('HGET', keys[1], 'options'))[args[1]]
end)
