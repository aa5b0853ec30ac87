// SPDX-License-Identifier: Apache-2.0

/** Two threads work for ever under callers whose frames and names they never touch again. */
public class Cold {
    static volatile long sink;

    static void burn() {
        System.out.println("ready");
        for (long number = 0; ; number++) {
            sink = number * number;
        }
    }

    /** The callers of `burn` span several pages. */
    static void pad(int depth, int rest) {
        if (rest > 0) {
            pad(depth, rest - 1);
        } else {
            dispatch(depth - 1);
        }
    }

    static void dispatch(int depth) {
        if (depth > 1) {
            pad(depth, 12);
        } else {
            burn();
        }
    }

    static void serve() {
        dispatch(12);
    }

    public static void main(String[] arguments) {
        new Thread(Cold::serve).start();
        serve();
    }
}
