// SPDX-License-Identifier: Apache-2.0
import com.sun.net.httpserver.HttpServer;
import java.io.File;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;

/** Threads that wait for work, beside requests that wait for a lock, a result or a back end. */
public class Pools {
    static final ReentrantLock lock = new ReentrantLock();
    static final InetAddress loopback = InetAddress.getLoopbackAddress();

    static void take_lock() {
        lock.lock();
    }

    static Object await_result() throws Exception {
        return new CompletableFuture<>().get();
    }

    static int read_backend(Socket socket) throws Exception {
        return socket.getInputStream().read();
    }

    static ServerSocket backend;

    public static void main(String[] args) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(5);
        backend = new ServerSocket(0, 1, loopback);
        Socket socket = new Socket(loopback, backend.getLocalPort());

        lock.lock();
        pool.submit(Pools::take_lock);
        pool.submit(Pools::await_result);
        pool.submit(() -> read_backend(socket));
        pool.submit(() -> 0).get();
        pool.submit(() -> 0).get();
        new ForkJoinPool(1).submit(() -> 0).get();
        Executors.newScheduledThreadPool(1).schedule(() -> 0, 1, TimeUnit.DAYS);
        HttpServer.create(new InetSocketAddress(loopback, 0), 1).start();
        new File("ready").createNewFile();
    }
}
