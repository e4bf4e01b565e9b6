<?php
// What the PHP tests share. The server is started by `tests/tests/clients`, which passes its port.

declare(strict_types=1);

define('PORT', (int) getenv('EBBCACHE_PORT'));

// A library that only warns of a bad reply must fail the test too.
set_error_handler(function (int $level, string $text, string $file, int $line): bool {
    return error_reporting() & $level
        ? throw new ErrorException($text, 0, $level, $file, $line)
        : false;
}, E_WARNING | E_NOTICE | E_USER_WARNING);

function connect(): Redis
{
    $redis = new Redis();
    $redis->connect('127.0.0.1', PORT, 30);
    return $redis;
}

/** Runs `$body` on an empty server, and gives it a connection. */
function test(string $name, Closure $body): void
{
    echo "$name\n";
    $redis = connect();
    $redis->flushAll();
    $body($redis);
}

function same(mixed $expected, mixed $found): void
{
    if ($expected !== $found) {
        [$expected, $found] = [var_export($expected, true), var_export($found, true)];
        throw new AssertionError("expected $expected, but found $found");
    }
}

function wait_until(Closure $condition): void
{
    $deadline = time() + 30;
    while (!$condition()) {
        time() < $deadline or throw new AssertionError('timed out');
        usleep(10_000);
    }
}

/** Runs `$body` in several processes at once. Each must make its own connections. */
function in_parallel(int $count, Closure $body): void
{
    for ($started = 0; $started < $count; $started++) {
        if (pcntl_fork() === 0) {
            $body();
            exit(0);
        }
    }
    while (pcntl_wait($status) > 0) {
        same(0, $status);
    }
}
