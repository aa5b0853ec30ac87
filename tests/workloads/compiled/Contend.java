// SPDX-License-Identifier: Apache-2.0
// Usage: Contend SECONDS. One thread holds a monitor, and one wants it and prints how many
// milliseconds it waited. A third waits on a condition that never comes.
public class Contend {
    static final Object LEDGER = new Object();
    static volatile boolean held;

    static void hold() throws InterruptedException {
        synchronized (LEDGER) {
            held = true;
            Thread.sleep(50);
            held = false;
        }
    }

    static long post() {
        long began = System.nanoTime();
        synchronized (LEDGER) {
            return System.nanoTime() - began;
        }
    }

    static synchronized void idle() throws InterruptedException {
        Contend.class.wait();
    }

    static void start(boolean holds) {
        Thread thread = new Thread() {
            public void run() {
                try {
                    for (; holds; Thread.sleep(5))
                        hold();
                    idle();
                } catch (InterruptedException stopped) {
                    throw new IllegalStateException(stopped);
                }
            }
        };
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] arguments) throws Exception {
        start(true);
        start(false);
        System.out.println("ready");
        System.in.read();
        long waited = 0;
        while (waited < Long.parseLong(arguments[0]) * 1000000000) {
            while (!held)
                Thread.sleep(1);
            waited += post();
        }
        System.out.println(waited / 1000000);
        Thread.sleep(30000);
    }
}
