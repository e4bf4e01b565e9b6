<?php
// The phpredis extension, also as PHP's session handler.

declare(strict_types=1);

require __DIR__ . '/support.php';

// Sessions refuse to start once anything has been printed.
ob_start();

test('serialized values, pipelines and scans', function (Redis $redis): void {
    $redis->setOption(Redis::OPT_SERIALIZER, Redis::SERIALIZER_IGBINARY);
    $redis->setOption(Redis::OPT_SCAN, Redis::SCAN_RETRY);
    $pipeline = $redis->pipeline();
    foreach (range(1, 300) as $number) {
        $pipeline->set("user:$number", ['id' => $number], ['nx', 'ex' => 3600]);
    }
    same(array_fill(0, 300, true), $pipeline->exec());
    same([['id' => 7], false], $redis->mget(['user:7', 'user:0']));
    $found = [];
    while ($keys = $redis->scan($cursor, 'user:2??', 25)) {
        $found += array_flip($keys);
    }
    same(100, count($found));
});

test('collections and scripts', function (Redis $redis): void {
    $redis->hMSet('h', ['a' => '1', 'b' => "\0\xff"]);
    same(1.5, $redis->hIncrByFloat('h', 'a', 0.5));
    same(['a' => '1.5', 'b' => "\0\xff"], $redis->hGetAll('h'));
    $redis->zAdd('z', 2.5, 'ada', 1, 'bob');
    same(['bob' => 1.0, 'ada' => 2.5], $redis->zRange('z', 0, -1, true));
    same(Redis::REDIS_ZSET, $redis->type('z'));
    same(false, $redis->evalSha(sha1('return 1')));
    same('NOSCRIPT', strtok($redis->getLastError(), ' '));
    same(2, $redis->eval("return redis.call('ZCARD', KEYS[1])", ['z'], 1));
});

test('a transaction fails once its watched key has changed', function (Redis $redis): void {
    $redis->watch('n');
    connect()->set('n', '5');
    same(false, $redis->multi()->incr('n')->exec());
    same([6, '6'], $redis->multi()->incr('n')->get('n')->exec());
});

test('a persistent connection is checked and used again', function (): void {
    $id = function (): int {
        $redis = new Redis();
        $redis->pconnect('127.0.0.1', PORT, 30);
        return $redis->rawCommand('CLIENT', 'ID');
    };
    same($id(), $id());
});

test('locked sessions lose no update', function (Redis $redis): void {
    ini_set('session.save_handler', 'redis');
    ini_set('session.save_path', 'tcp://127.0.0.1:' . PORT . '?database=2');
    ini_set('redis.session.locking_enabled', '1');
    ini_set('redis.session.lock_retries', '-1');
    session_id('visitor');
    in_parallel(4, function (): void {
        ob_clean();
        foreach (range(1, 25) as $_) {
            session_start();
            $_SESSION['visits'] = ($_SESSION['visits'] ?? 0) + 1;
            session_write_close();
        }
    });
    $redis->select(2);
    same('visits|i:100;', $redis->get('PHPREDIS_SESSION:visitor'));
    same(true, $redis->ttl('PHPREDIS_SESSION:visitor') > 0);
    session_start();
    session_destroy();
    same(0, $redis->dbSize());
});
