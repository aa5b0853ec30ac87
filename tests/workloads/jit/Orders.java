// SPDX-License-Identifier: Apache-2.0
// Usage: Orders SECONDS. It works that long cold, and again warm, and prints each one's shares.
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.security.MessageDigest;
import java.util.zip.Deflater;

public class Orders {
    static final byte[] DATA = new byte[4096];
    static final long MS = 1000000;
    static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    static long sink;

    static long discount(long total) {
        for (int i = 0; i < 1000; i++)
            total = total * 31 + (total >> 7);
        return total;
    }

    static long cost(int depth, long total) {
        if (depth == 0)
            return discount(total);
        return cost(depth - 1, total + 1) + cost(depth - 1, total + 2); // recurs
    }

    static long price(long until) {
        while (System.nanoTime() < until)
            sink += cost(7, sink);
        return CLOCK.getCurrentThreadCpuTime();
    }

    static long digest(long until) throws Exception {
        MessageDigest hasher = MessageDigest.getInstance("SHA-256");
        while (System.nanoTime() < until)
            hasher.update(DATA);
        return CLOCK.getCurrentThreadCpuTime();
    }

    static long compress(long until) {
        Deflater deflater = new Deflater();
        byte[] out = new byte[DATA.length];
        while (System.nanoTime() < until) {
            deflater.reset();
            deflater.setInput(DATA);
            deflater.finish();
            deflater.deflate(out);
        }
        deflater.end();
        return CLOCK.getCurrentThreadCpuTime();
    }

    static void handle(long[] spent) throws Exception {
        long began = CLOCK.getCurrentThreadCpuTime();
        long priced = price(System.nanoTime() + 60 * MS); // prices
        long digested = digest(System.nanoTime() + 30 * MS); // digests
        long compressed = compress(System.nanoTime() + 10 * MS);
        spent[0] += priced - began;
        spent[1] += digested - priced;
        spent[2] += compressed - digested;
    }

    static void serve(long seconds) throws Exception {
        long[] spent = new long[3];
        while (spent[0] + spent[1] + spent[2] < seconds * 1000 * MS)
            handle(spent);
        System.out.println(spent[0] + " " + spent[1] + " " + spent[2]);
    }

    static void cold(long seconds) throws Exception {
        serve(seconds);
    }

    static void warm(long seconds) throws Exception {
        serve(seconds);
    }

    public static void main(String[] arguments) throws Exception {
        MessageDigest.getInstance("SHA-256").update(DATA, 0, 1);
        compress(0);
        System.out.println("ready");
        System.in.read();
        cold(Long.parseLong(arguments[0]));
        warm(Long.parseLong(arguments[0]));
        Thread.sleep(300);
    }
}
