// SPDX-License-Identifier: Apache-2.0
// Usage: Barriers SECONDS. It keeps a collector busy, and takes each kind of barrier's slow path.
// Once warm, it works in the thread "measured", and prints the CPU time of each step there.
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.lang.ref.WeakReference;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicReferenceArray;

public class Barriers {
    static final int COUNT = 1 << 16;
    static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    static final Node[] NODES = new Node[COUNT], COPIES = new Node[COUNT];
    static final AtomicReferenceArray<Node> SHARED = new AtomicReferenceArray<>(COUNT);
    static long storesLeft = Long.getLong("stores", Long.MAX_VALUE); // Epsilon frees nothing
    static double sink;

    static class Node {
        final long[] payload = new long[24];
        Node next;
        WeakReference<Node> weak;
    }

    // Its sums stay in registers, which a barrier has to save.
    static double weigh(Node node, double scale) {
        return node == null || node.next == null ? 1 : node.next.payload.length * scale;
    }

    static void load(int first) {
        double sum = 0, squares = 0;
        for (int i = first; i < COUNT; i += 4) {
            double weight = weigh(NODES[i], sum % 3);
            sum += weight;
            squares += weight * weight;
        }
        sink += sum + squares;
    }

    static void store(int first) {
        for (int i = first; i < COUNT; i += 4) {
            Node node = new Node(), old = NODES[i];
            if (old != null)
                old.next = null;
            node.next = old;
            if (i % 256 < 4)
                node.weak = new WeakReference<>(old);
            NODES[i] = node;
        }
    }

    static void swap(int first) {
        for (int i = first; i < COUNT; i += 4) {
            Node node = NODES[i];
            SHARED.compareAndSet(i, SHARED.get(i), node);
            if (node.weak != null && node.weak.get() == null)
                sink++;
        }
    }

    static void copy(int first) {
        for (int i = first * 64; i < COUNT; i += 256)
            System.arraycopy(NODES, i, COPIES, i, 64);
    }

    static void loads() { for (int i = 0; i < 4; i++) load(i); }
    static void stores() { for (int i = 0; i < 4; i++) store(i); }
    static void swaps() { for (int i = 0; i < 4; i++) swap(i); }
    static void copies() { for (int i = 0; i < 4; i++) copy(i); }

    static long[] cycle(double seconds) {
        long[] spent = new long[4];
        long last = CLOCK.getCurrentThreadCpuTime(), until = last + (long) (seconds * 1e9);
        for (int step = 0; last < until; step = (step + 1) % 4) {
            if (step == 0 && storesLeft-- > 0)
                stores();
            else if (step == 1)
                loads();
            else if (step == 2)
                swaps();
            else if (step == 3)
                copies();
            long now = CLOCK.getCurrentThreadCpuTime();
            spent[step] += now - last;
            last = now;
        }
        return spent;
    }

    public static void main(String[] arguments) throws Exception {
        double seconds = Double.parseDouble(arguments[0]);
        long[][] spent = new long[1][];
        Thread measured = new Thread(() -> spent[0] = cycle(seconds), "measured");
        cycle(seconds / 2);
        measured.start();
        measured.join();
        System.out.println(Arrays.toString(spent[0]));
        Thread.sleep(400);
    }
}
