// SPDX-License-Identifier: Apache-2.0
// Usage: Sudden SECONDS. It runs one class for that long. Then for 2 s it loads, runs and unloads
// others, with nothing that perf would report. A class's number modulo 4 is that of its caller.
import java.nio.file.Files;
import java.nio.file.Paths;

public class Sudden {
    static String model;

    static void run(int number, long milliseconds) throws Exception {
        byte[] bytes = model.replace("Made00000", "Made" + number).getBytes("ISO-8859-1");
        Class<?> made = new ClassLoader() {
            Class<?> define() {
                return defineClass(null, bytes, 0, bytes.length);
            }
        }.define();
        Churn.run(made, milliseconds);
    }

    static void via0(int number, long milliseconds) throws Exception { run(number, milliseconds); }
    static void via1(int number, long milliseconds) throws Exception { run(number, milliseconds); }
    static void via2(int number, long milliseconds) throws Exception { run(number, milliseconds); }
    static void via3(int number, long milliseconds) throws Exception { run(number, milliseconds); }

    public static void main(String[] arguments) throws Exception {
        model = new String(Files.readAllBytes(Paths.get("Churn$Made00000.class")), "ISO-8859-1");
        System.gc();
        via0(10000, Long.parseLong(arguments[0]) * 1000);
        long end = System.nanoTime() + 2000000000;
        for (int number = 10001; System.nanoTime() < end; number += 4) {
            System.gc();
            via1(number, 30);
            System.gc();
            via2(number + 1, 30);
            System.gc();
            via3(number + 2, 30);
            System.gc();
            via0(number + 3, 30);
        }
    }
}
