# Sidekiq jobs whose queues and results are in the server under test, which REDIS_URL names.

require "sidekiq"
require "sidekiq/api"

Sidekiq.options[:poll_interval_average] = 0.2

class Double
  include Sidekiq::Worker

  def perform(number)
    Sidekiq.redis { |redis| redis.rpush("doubled", 2 * number) }
  end
end

class Jam
  include Sidekiq::Worker
  sidekiq_options retry: 0

  def perform
    raise "out of paper"
  end
end
