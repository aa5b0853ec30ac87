// SPDX-License-Identifier: Apache-2.0
// After a line of input it allocates in two methods, three to one, and prints the bytes that its
// thread has allocated by the JVM's own count, and the seconds that this took.
import java.lang.management.ManagementFactory;

public class Allocating {
    static final class Order {
        long a, b, c, d, e, f, g, h, i, j, k, l, m, n;
    }

    static volatile Object dropped;

    static void often() {
        dropped = new byte[368];
    }

    static void seldom() {
        dropped = new Order();
    }

    // The order is random, so that it is not in step with the size of a TLAB.
    static void work(int rounds) {
        long random = 1;
        for (int round = 0; round < rounds; round++) {
            random = random * 6364136223846793005L + 1442695040888963407L;
            if (random < 0) {
                often();
            } else {
                seldom();
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        com.sun.management.ThreadMXBean threads =
                (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
        long id = Thread.currentThread().getId();

        work(300000);
        threads.getThreadAllocatedBytes(id);
        System.out.println("ready");
        System.in.read();
        long before = threads.getThreadAllocatedBytes(id), began = System.nanoTime();
        work(Integer.parseInt(arguments[0]));
        System.out.println(threads.getThreadAllocatedBytes(id) - before);
        System.out.println((System.nanoTime() - began) / 1e9);
        Thread.sleep(1000);
    }
}
