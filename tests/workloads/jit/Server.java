// SPDX-License-Identifier: Apache-2.0
// Usage: Server SECONDS. An HTTP server on port 8000, whose reports parse, sort and format orders.
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.math.BigDecimal;
import java.net.InetSocketAddress;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Executors;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

public class Server {
    static final Pattern ORDER = Pattern.compile("(\\w+)-(\\d+)=(\\d+\\.\\d+);");

    static Map<String, BigDecimal> parse(String orders) {
        Map<String, BigDecimal> totals = new TreeMap<>();
        for (Matcher order = ORDER.matcher(orders); order.find();)
            totals.merge(order.group(1) + order.group(2), new BigDecimal(order.group(3)), BigDecimal::add);
        return totals;
    }

    static String render(Map<String, BigDecimal> totals) {
        StringBuilder page = new StringBuilder();
        totals.forEach((name, total) -> page.append(String.format("%12s %s%n", name, total)));
        return page.toString();
    }

    static void report(HttpExchange exchange) throws IOException {
        StringBuilder orders = new StringBuilder();
        for (int i = 0; i < 3000; i++)
            orders.append("item-").append(i * 7919 % 800).append('=').append(i).append(".25;");
        byte[] page = render(parse(orders.toString())).getBytes();
        exchange.sendResponseHeaders(200, page.length);
        exchange.getResponseBody().write(page);
        exchange.close();
    }

    public static void main(String[] arguments) throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 8000), 16);
        server.createContext("/", Server::report);
        server.setExecutor(Executors.newSingleThreadExecutor());
        server.start();
        System.out.println("ready");
        System.in.read();
        Thread.sleep(1000 * Long.parseLong(arguments[0]));
        System.exit(0);
    }
}
