// SPDX-License-Identifier: Apache-2.0
// Usage: Churn SECONDS. It loads, runs and unloads classes that differ only in their number, which
// is in the thread's name meanwhile. It prints how many were unloaded.
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Paths;

public class Churn extends ClassLoader {
    public static class Made00000 implements Runnable {
        long sink;

        long spin(long value) {
            for (int i = 0; i < 100; i++)
                value = value * 31 + (value >> 7);
            return value;
        }

        public void run() {
            for (int i = 0; i < 200; i++)
                sink += spin(sink);
        }
    }

    public static void main(String[] arguments) throws Exception {
        String model = new String(Files.readAllBytes(Paths.get("Churn$Made00000.class")), "ISO-8859-1");
        System.out.println("ready");
        System.in.read();
        long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1000000000;
        for (int number = 10000; System.nanoTime() < end; number++) {
            byte[] bytes = model.replace("Made00000", "Made" + number).getBytes("ISO-8859-1");
            Thread.currentThread().setName("Made" + number);
            run(new Churn().defineClass(null, bytes, 0, bytes.length), 5 + number % 8 * 15);
            System.gc();
        }
        System.out.println(ManagementFactory.getClassLoadingMXBean().getUnloadedClassCount());
    }

    static void run(Class<?> made, long milliseconds) throws Exception {
        Runnable work = (Runnable) made.getConstructor().newInstance();
        for (long end = System.nanoTime() + milliseconds * 1000000; System.nanoTime() < end;)
            work.run();
    }
}
