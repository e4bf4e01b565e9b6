# Rails's cache store and Action Cable's adapter. `tests/tests/clients` passes the server's port.

require "active_support/all"
require "action_cable"
require "action_cable/subscription_adapter/redis"
require "minitest/autorun"
require "timeout"

URL = "redis://127.0.0.1:#{ENV.fetch("EBBCACHE_PORT")}"

class CacheStoreTest < Minitest::Test
  def setup
    @redis = Redis.new(url: URL).tap(&:flushall)
    # By default the store takes an error for a miss.
    @cache = ActiveSupport::Cache.lookup_store(
      :redis_cache_store,
      url: URL, namespace: "app", pool_size: 4, pool_timeout: 30,
      connect_timeout: 30, read_timeout: 30, write_timeout: 30,
      error_handler: ->(exception:, **) { raise exception }
    )
  end

  def test_objects_are_computed_once_and_expire
    page = { body: "text " * 10_000 }
    assert_equal page, @cache.fetch("page", expires_in: 1.hour) { page }
    assert_equal page, @cache.fetch("page") { flunk }
    assert_includes 1..3600, @redis.ttl("app:page")
    refute @cache.write("page", "other", unless_exist: true)
  end

  def test_many_at_once
    @cache.write_multi({ "a" => 1, "b" => nil })
    assert_equal({ "a" => 1, "b" => nil, "c" => "c!" }, @cache.fetch_multi("a", "b", "c") { "#{_1}!" })
    assert_equal 2, @cache.delete_multi(%w[a c d])
  end

  def test_threads_lose_no_count
    Array.new(4) { Thread.new { 50.times { @cache.increment("n", 1, expires_in: 1.hour) } } }.each(&:join)
    assert_equal "200", @cache.read("n", raw: true)
    assert_includes 1..3600, @redis.ttl("app:n")
  end

  def test_patterns_and_clearing_keep_to_the_namespace
    @redis.set("views/other", 1)
    @cache.write_multi((1..2500).to_h { ["views/#{_1}", _1] }.merge("user" => 1))
    @cache.delete_matched("views/*")
    assert_equal %w[app:user views/other], @redis.keys.sort
    @cache.clear
    assert_equal %w[views/other], @redis.keys
  end
end

class ActionCableTest < Minitest::Test
  def adapter
    config = ActionCable::Server::Configuration.new
    config.cable = { adapter: "redis", url: URL, channel_prefix: "app" }.with_indifferent_access
    ActionCable::Server::Base.new(config: config).pubsub
  end

  def next_in(queue) = Timeout.timeout(30) { queue.pop }

  def test_a_broadcast_reaches_the_subscribers_of_every_server
    listeners = Array.new(2) { [adapter, Queue.new] }
    listeners.each do |server, inbox|
      server.subscribe("chat", inbox.method(:push), -> { inbox << :subscribed })
      assert_equal :subscribed, next_in(inbox)
    end
    assert_equal 0, adapter.broadcast("elsewhere", "unheard")
    assert_equal 2, adapter.broadcast("chat", "héllo")
    listeners.each do |server, inbox|
      assert_equal "héllo".b, next_in(inbox).b
      Timeout.timeout(30) { server.shutdown }
    end
    assert_equal 0, adapter.broadcast("chat", "too late")
  end
end
