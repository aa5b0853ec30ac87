// SPDX-License-Identifier: Apache-2.0
// throws ROUNDS: in each round, often() throws three times and seldom() once.
#include <cstdlib>
#include <stdexcept>

namespace shop
{
__attribute__((noinline)) void act(int size)
{
	if (size)
		throw std::range_error("too large");
}

__attribute__((noinline)) void act(double size)
{
	act(int(size));
	asm volatile("");
}
} // namespace shop

extern "C" __attribute__((noinline)) void often(int size)
{
	shop::act(size);
	asm volatile("");
}

extern "C" __attribute__((noinline)) void seldom(int size)
{
	shop::act(size * 10.0);
	asm volatile("");
}

int main(int argc, char **argv)
{
	for (int turn = 0; turn < 4 * atoi(argv[argc - 1]); turn++) {
		try {
			turn % 4 < 3 ? often(argc) : seldom(argc);
		} catch (const std::range_error &) {
		}
	}
}
