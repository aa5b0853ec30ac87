// SPDX-License-Identifier: Apache-2.0
// Usage: Contend SECONDS. One thread holds a monitor and then a lock. Another wants each, and prints
// how many milliseconds it waited for them. A third waits on a condition that never comes.
import java.util.concurrent.locks.ReentrantLock;

public class Contend {
    static final Object LEDGER = new Object();
    static final ReentrantLock TILL = new ReentrantLock();
    static volatile boolean held;

    static void hold() throws InterruptedException {
        synchronized (LEDGER) {
            TILL.lock();
            held = true;
            Thread.sleep(50);
            held = false;
        }
        Thread.sleep(50);
        TILL.unlock();
    }

    static long post() {
        long began = System.nanoTime();
        synchronized (LEDGER) {
            return System.nanoTime() - began;
        }
    }

    static long pay() {
        long began = System.nanoTime();
        TILL.lock();
        TILL.unlock();
        return System.nanoTime() - began;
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
        long waited = 0, paid = 0;
        while (waited < Long.parseLong(arguments[0]) * 1000000000) {
            while (!held)
                Thread.sleep(1);
            waited += post();
            paid += pay();
        }
        System.out.println(waited / 1000000 + " " + paid / 1000000);
        Thread.sleep(30000);
    }
}
