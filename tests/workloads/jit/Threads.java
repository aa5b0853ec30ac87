// SPDX-License-Identifier: Apache-2.0
// Usage: Threads SECONDS. A virtual thread works deep in its stack, before it has yielded and after.
public class Threads {
    static long sink;

    static void work(long seconds) {
        for (long end = System.nanoTime() + seconds * 1000000000; System.nanoTime() < end;)
            sink += Orders.cost(7, sink);
    }

    static void before(long seconds) {
        work(seconds);
    }

    static void after(long seconds) {
        work(seconds);
    }

    static void descend(int depth, long seconds) {
        if (depth > 0) {
            descend(depth - 1, seconds);
            return;
        }
        before(seconds);
        Thread.yield();
        after(seconds);
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
        Thread.ofVirtual().start(() -> descend(900, Long.parseLong(arguments[0]))).join();
        Thread.sleep(300);
    }
}
