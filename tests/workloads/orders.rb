# SPDX-License-Identifier: Apache-2.0
# orders.rb SECONDS: as orders.py.
require "digest/sha2"
require "stringio"
require "zlib"

BLOCK = "x" * 300_000
NOISE = Random.new(1).bytes(200_000)
SECONDS = Float(ARGV[0])
SHORT = SECONDS / 16

def clock
  Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)
end

def spin(seconds)
  finish = clock + seconds
  while clock < finish
    i = 0
    i += 1 while i < 10_000
  end
end

class Shop
  attr_reader :pricing, :hashing

  def initialize
    @pricing = @hashing = 0
  end

  def self.price(depth)
    return 1 if depth < 2
    price(depth - 1) + price(depth - 2) # recurs
  end

  def digest
    8.times do
      Digest::SHA256.digest(BLOCK) # hashes
    end
  end

  def handle_order
    start = clock
    Shop.price(21) # prices
    middle = clock
    digest # digests
    @pricing += middle - start
    @hashing += clock - middle
  end
end

def descend(depth)
  depth > 1 ? descend(depth - 1) : spin(SHORT)
end

def generate
  spin(SHORT)
end

def compare
  spin(SHORT)
end

def sort_in_c
  StringIO.new("a").each_line { compare }
end

def hash_without_the_gil
  finish = clock + 2 * SHORT
  Zlib::Deflate.deflate(NOISE) while clock < finish
end

def hold_the_gil(thread)
  spin(0.01) while thread.alive?
end

def spin_even
  spin(0.002)
end

def spin_odd
  spin(0.002)
end

def make_and_free
  finish = clock + 3 * SHORT
  number = 10_000
  while clock < finish
    kind = %w[even odd][(number += 1) % 2]
    name = "#{kind}_#{number}"
    eval("def #{name}\n spin_#{kind}\nend", TOPLEVEL_BINDING, number.to_s)
    send(name)
    Object.remove_method(name)
    GC.start(full_mark: false) if number % 8 == 0
  end
end

# A method this long runs past the directly indexed part of Ruby's line table, and its first block.
eval("def long_one\n#{" a = [a, 1].size\n" * 400} spin(SHORT)\nend", TOPLEVEL_BINDING, "long", 1)

puts "ready"
$stdout.flush
$stdin.gets
shop = Shop.new
shop.handle_order while shop.pricing + shop.hashing < SECONDS
descend(900)
Fiber.new { generate }.resume
sort_in_c
hold_the_gil(Thread.new { hash_without_the_gil })
make_and_free
long_one
puts shop.pricing / (shop.pricing + shop.hashing)
