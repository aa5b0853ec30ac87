// SPDX-License-Identifier: Apache-2.0
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;

/** The same as probed.py. */
public class Probed {
    static FileOutputStream sink;
    static boolean throwing;

    static void act(int size) throws IOException {
        if (throwing)
            throw new IllegalStateException("of " + size);
        sink.write(new byte[size]);
    }

    static void often() throws IOException {
        act(100);
    }

    static void seldom() throws IOException {
        act(1000);
    }

    public static void main(String[] args) throws Exception {
        long pause = (long) (Double.parseDouble(args[2]) * 1000);

        throwing = args[0].equals("throw");
        sink = new FileOutputStream("/dev/null");
        while (!new File("go").exists())
            Thread.sleep(20);
        for (int turn = 0; turn < 4 * Integer.parseInt(args[1]); turn++) {
            try {
                if (turn % 4 < 3)
                    often();
                else
                    seldom();
            } catch (IllegalStateException expected) {
                // It is thrown only to be counted.
            }
            if (turn % 4 == 3 && pause > 0)
                Thread.sleep(pause);
        }
        // A method's name is read from the living process.
        Thread.sleep(2000);
    }
}
