<?php
// Laravel's cache, locks, rate limiters and queue, over phpredis.

declare(strict_types=1);

require __DIR__ . '/support.php';
require_once 'Illuminate/autoload.php';

use Illuminate\Cache\{RateLimiter, RedisStore, Repository};
use Illuminate\Container\Container;
use Illuminate\Queue\RedisQueue;
use Illuminate\Redis\RedisManager;

function manager(): RedisManager
{
    return new RedisManager(new Container(), 'phpredis', [
        'options' => ['prefix' => 'app_'],
        'default' => ['host' => '127.0.0.1', 'port' => PORT],
    ]);
}

function repository(): Repository
{
    return new Repository(new RedisStore(manager(), 'cache'));
}

function queue(int $retryAfter): RedisQueue
{
    $queue = new RedisQueue(manager(), 'default', null, $retryAfter, blockFor: 1);
    $queue->setContainer(new Container());
    return $queue;
}

test('the cache, with tags', function (): void {
    $cache = repository();
    same([true, false], [$cache->add('k', ['a'], 3600), $cache->add('k', ['b'], 3600)]);
    $cache->putMany(['x' => 'ex', 'y' => 'why'], 3600);
    same(['k' => ['a'], 'y' => 'why', 'z' => null], $cache->many(['k', 'y', 'z']));
    same([5, 4], [$cache->increment('n', 5), $cache->decrement('n')]);
    $cache->tags(['people', 'authors'])->put('ada', 'Ada', 3600);
    $cache->tags(['people'])->forever('bob', 'Bob');
    $cache->tags(['authors'])->flush();
    same(null, $cache->tags(['people', 'authors'])->get('ada'));
    same('Bob', $cache->tags(['people'])->get('bob'));
});

test('a lock keeps processes apart, and only its owner frees it', function (): void {
    in_parallel(3, function (): void {
        $cache = repository();
        foreach (range(1, 20) as $_) {
            $add = fn(): bool => $cache->forever('n', $cache->get('n', 0) + 1);
            wait_until(fn() => $cache->lock('n:lock', 3600)->get($add));
        }
    });
    $cache = repository();
    same('60', $cache->get('n'));
    $lock = $cache->lock('report', 3600);
    same([true, false], [$lock->get(), $cache->lock('report')->release()]);
    same(true, $cache->restoreLock('report', $lock->owner())->release());
});

test('rate limiters', function (): void {
    [$limiter, $redis] = [new RateLimiter(repository()), manager()];
    [$yes, $no] = [fn(): bool => true, fn(): bool => false];
    $throttle = $redis->throttle('api')->allow(2)->every(3600)->block(0);
    foreach ([true, true, false] as $isAllowed) {
        same($isAllowed, $limiter->attempt('login', 2, $yes, 3600));
        same($isAllowed, $throttle->then($yes, $no));
    }
    $funnel = $redis->funnel('export')->limit(1)->releaseAfter(3600)->block(0);
    same(false, $funnel->then(fn(): bool => $funnel->then($yes, $no)));
    same(true, $funnel->then($yes, $no));
});

test('each job goes to one worker', function (Redis $redis): void {
    $queue = queue(3600);
    $queue->bulk(array_map(fn(int $number): string => "job$number", range(1, 59)));
    $queue->later(1, 'job60');
    same(60, $queue->size());
    in_parallel(3, function (): void {
        [$queue, $redis] = [queue(3600), connect()];
        while ($queue->size() > 0) {
            if ($job = $queue->pop()) {
                same(1, $redis->sAdd('done', $job->getName()));
                $job->delete();
            }
        }
    });
    same(60, $redis->sCard('done'));
});

test('a job comes back when it is released or abandoned', function (): void {
    $queue = queue(0);
    $queue->push('mail', ['to' => 'ada', 'path' => 'a/ü']);
    $queue->pop()->release();
    same(2, $queue->pop()->attempts());
    $job = $queue->pop();
    same([3, 'a/ü'], [$job->attempts(), $job->payload()['data']['path']]);
    $job->delete();
    same(0, $queue->size());
});
