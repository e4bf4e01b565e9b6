<?php
// Symfony's Cache, Lock and Messenger, over phpredis.

declare(strict_types=1);

require __DIR__ . '/support.php';
foreach (['Cache', 'Lock', 'Messenger', 'Messenger/Bridge/Redis'] as $component) {
    require_once "Symfony/Component/$component/autoload.php";
}

use Symfony\Component\Cache\Adapter\{RedisAdapter, RedisTagAwareAdapter, TagAwareAdapter};
use Symfony\Component\Lock\{LockFactory, Store\RedisStore};
use Symfony\Component\Messenger\Bridge\Redis\Transport\{Connection, RedisTransport};
use Symfony\Component\Messenger\{Envelope, Stamp\DelayStamp};

const URL = 'redis://127.0.0.1:' . PORT;

/** Gives the keys that were not in the cache. */
function read_pages(TagAwareAdapter|RedisTagAwareAdapter $cache): array
{
    $missed = [];
    foreach (['home' => 'public', 'news' => 'public', 'inbox' => 'private'] as $key => $tag) {
        same("<$key>", $cache->get($key, function ($item) use ($key, $tag, &$missed): string {
            $missed[] = $key;
            $item->tag($tag)->expiresAfter(3600);
            return "<$key>";
        }, 0));
    }
    return $missed;
}

function check_tags(TagAwareAdapter|RedisTagAwareAdapter $cache): void
{
    same(['home', 'news', 'inbox'], read_pages($cache));
    same([], read_pages($cache));
    same(true, $cache->invalidateTags(['public']));
    same(['home', 'news'], read_pages($cache));
    same(true, $cache->delete('inbox'));
    same(['inbox'], read_pages($cache));
}

test('a pool clears only its own keys', function (Redis $redis): void {
    $cache = new RedisAdapter(RedisAdapter::createConnection(URL), 'app');
    $redis->set('other', '1');
    foreach (range(1, 1500) as $number) {
        $cache->saveDeferred($cache->getItem("item$number")->set([$number]));
    }
    same(true, $cache->commit());
    same([7], $cache->getItem('item7')->get());
    same(true, $cache->clear());
    same(['other'], $redis->keys('*'));
});

foreach (['noeviction', 'volatile-lru'] as $policy) {
    test("tags in sets under $policy", function (Redis $redis) use ($policy): void {
        $redis->config('SET', 'maxmemory-policy', $policy);
        check_tags(new RedisTagAwareAdapter($redis, 'app'));
    });
}

test('only versioned tags work where any key may be evicted', function (Redis $redis): void {
    $redis->config('SET', 'maxmemory-policy', 'allkeys-adaptive');
    $inSets = new RedisTagAwareAdapter($redis, 'sets');
    same(false, @$inSets->save($inSets->getItem('home')->set(1)));
    check_tags(new TagAwareAdapter(new RedisAdapter($redis, 'app'), null, 0));
    $redis->config('SET', 'maxmemory-policy', 'noeviction');
});

test('a lock has one writer or many readers', function (Redis $redis): void {
    $lock = fn() => (new LockFactory(new RedisStore(connect())))->createLock('report');
    [$first, $second, $writer] = [$lock(), $lock(), $lock()];
    same([true, true, false], [$first->acquireRead(), $second->acquireRead(), $writer->acquire()]);
    $first->release();
    $second->release();
    same([true, false], [$writer->acquire(), $first->acquireRead()]);
    $writer->refresh(3600);
    same(true, $redis->ttl('report') > 300);
    $writer->release();
    same(0, $redis->exists('report'));
});

function transport(string $consumer, array $options = []): RedisTransport
{
    $options += ['delete_after_ack' => true];
    return new RedisTransport(Connection::fromDsn(URL . "/messages/workers/$consumer", $options));
}

function receive(RedisTransport $transport): Envelope
{
    wait_until(function () use ($transport, &$envelope): bool {
        return (bool) $envelope = $transport->get()[0] ?? null;
    });
    return $envelope;
}

test('messages come in order, and a delayed one last', function (Redis $redis): void {
    $transport = transport('one');
    foreach ([1 => [], 2 => [], 3 => [new DelayStamp(100)]] as $number => $stamps) {
        $transport->send(new Envelope((object) ['number' => $number], $stamps));
    }
    foreach ([1, 2, 3] as $number) {
        $envelope = receive($transport);
        same($number, $envelope->getMessage()->number);
        $transport->ack($envelope);
    }
    same(0, $redis->xLen('messages'));
});

test("a dead consumer's message goes to another", function (Redis $redis): void {
    transport('dead')->send(new Envelope((object) ['number' => 1]));
    receive(transport('dead'));
    $heir = transport('heir', ['redeliver_timeout' => 0, 'claim_interval' => 0]);
    $envelope = receive($heir);
    same(1, $envelope->getMessage()->number);
    $heir->ack($envelope);
    same(0, $redis->xPending('messages', 'workers')[0]);
});
