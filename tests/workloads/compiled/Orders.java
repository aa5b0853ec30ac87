// SPDX-License-Identifier: Apache-2.0
// Usage: Orders SECONDS. It works that long cold, and again warm, and prints each one's shares.
import java.security.MessageDigest;
import java.util.zip.Deflater;

public class Orders {
    static final byte[] DATA = new byte[16384];
    static final long MS = 1000000;
    static long sink;

    static long discount(long total) {
        for (int i = 0; i < 200; i++)
            total = total * 31 + (total >> 7);
        return total;
    }

    static long cost(int depth, long total) {
        if (depth == 0)
            return discount(total);
        return cost(depth - 1, total + 1) + cost(depth - 1, total + 2); // recurs
    }

    static void price(long until) {
        while (System.nanoTime() < until)
            sink += cost(7, sink);
    }

    static void digest(long until) throws Exception {
        MessageDigest hasher = MessageDigest.getInstance("SHA-256");
        while (System.nanoTime() < until)
            hasher.update(DATA);
    }

    static void compress(long until) {
        Deflater deflater = new Deflater();
        byte[] out = new byte[DATA.length];
        while (System.nanoTime() < until) {
            deflater.reset();
            deflater.setInput(DATA);
            deflater.finish();
            deflater.deflate(out);
        }
        deflater.end();
    }

    static void handle(long[] spent) throws Exception {
        long began = System.nanoTime();
        price(began + 60 * MS); // prices
        long priced = System.nanoTime();
        digest(priced + 30 * MS); // digests
        long digested = System.nanoTime();
        compress(digested + 10 * MS);
        spent[0] += priced - began;
        spent[1] += digested - priced;
        spent[2] += System.nanoTime() - digested;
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
        new Deflater().end();
        System.out.println("ready");
        System.in.read();
        cold(Long.parseLong(arguments[0]));
        warm(Long.parseLong(arguments[0]));
        Thread.sleep(300);
    }
}
