# SPDX-License-Identifier: Apache-2.0
"""Real servers: how each gets its data, how it starts, and what loads it.

Data is prepared on this machine, and loads come from it, so a guest spends its time on the server.
"""

import json
import re
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import archive
from common import cached
from languages import from_conda
from machines import WORKLOADS, Shell, execute_here, free_port

FILES = WORKLOADS / "zoo"
LICENCES = Path("/usr/share/common-licenses")
ROUND_SECONDS = 3


@dataclass
class Server:
    """A server's scripts run in its data directory, with $address and $port set."""

    start: str  # becomes the server
    ready: str  # succeeds once the server answers
    load: str = "sleep 1"  # lasts a few seconds, and fails if the server does
    prepare: str = ""  # runs before the first start
    fill: str = ""  # runs against a server on this machine, whose data the guest then gets


@dataclass
class Site:
    """Where a server runs. Its port on this machine's loopback leads to it."""

    shell: Shell
    address: str
    port: int

    def run_client(self, script):
        script = f"address=127.0.0.1 port={self.port}\n{script}"
        return execute_here(script, self.shell.directory / "data", 300)

    def check_client(self, script):
        result = self.run_client(script)
        assert result.status == 0, result.out + result.err

    def get(self, path):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=300) as reply:
            return reply.read()


@contextmanager
def running(site, server):
    """Yields the server's pid. A guest's server gets a copy of the data in memory."""
    shell, log = site.shell, site.shell.directory / "server.log"
    data = "data" if shell.source == "perf" else "/tmp/zoo-data"
    (shell.directory / "start").write_text(server.start)
    started = shell.run(f"""[ {data} = data ] || cp -a data {data}
        cd {data}; export address={site.address} port={site.port} out={shell.directory}
        setsid bash -e $out/start >{log} 2>&1 </dev/null &
        until kill -0 -- -$! 2>/dev/null || [ ! -e /proc/$! ]; do sleep 0.1; done; echo $!""")
    pid = int(started.out)
    alive = f"grep -qs '^State:.[^Z]' /proc/{pid}/status"
    try:
        deadline = time.monotonic() + 300
        while (result := site.run_client(server.ready)).status:
            is_alive = shell.execute(alive, shell.directory, 60).status == 0
            assert is_alive and time.monotonic() < deadline, result.err + log.read_text()
            time.sleep(1)
        yield pid
    finally:
        shell.run(f"""kill {pid} || true
            for i in $(seq 150); do {alive} || break; sleep 0.2; done
            kill -9 -- -{pid} || true; [ {data} = data ] || rm -r {data}""")


@contextmanager
def loaded(site, server):
    """Repeats the load until the block ends."""
    ended = threading.Event()

    def repeat():
        while not ended.is_set():
            site.check_client(server.load)

    with ThreadPoolExecutor() as pool:
        load = pool.submit(repeat)
        try:
            yield
        finally:
            ended.set()
        load.result()


@contextmanager
def serving(site, server):
    """Yields the pid of a server that is under its load."""
    here = Site(Shell(execute_here, site.shell.directory, "perf"), "127.0.0.1", free_port())
    (site.shell.directory / "data").mkdir(exist_ok=True)
    here.check_client(server.prepare)
    if server.fill:
        with running(here, server):
            here.check_client(server.fill)
    with running(site, server) as pid, loaded(site, server):
        yield pid


def from_debian(package, suite=None, others=()):
    """Unpacks the packages and returns their root, since installing one would start a service."""

    def fill(root):
        with archive.opened(suite and [suite]) as opened:
            opened.get("download", package, *others)
            opened.unpack(root)

    return cached(f"{suite or 'debian'}-{package}", fill)


def curl(path, scheme="http"):
    return f"curl -fsSk -m 120 -o /dev/null {scheme}://$address:$port{path}"


def wrk(*requests, connections=4, scheme="http"):
    """See requests.lua for what a request is."""
    options = f"-t1 -c{connections} -d{ROUND_SECONDS} --timeout 60 -s {FILES}/requests.lua"
    return f"wrk {options} {scheme}://$address:$port -- " + " ".join(f"'{r}'" for r in requests)


def postgresql():
    programs = "/usr/lib/postgresql/15/bin"
    as_nobody = "setpriv --reuid nobody --regid nogroup --clear-groups"
    pgbench = f"{programs}/pgbench -h $address -p $port -U nobody postgres"
    report = """select bid, md5(string_agg(aid::text, ',' order by abalance, aid)), avg(tbalance)
        from pgbench_accounts join pgbench_tellers using (bid) where aid < 100 group by bid"""
    return Server(
        prepare=f"""made=$(mktemp -d); chown nobody $made
            {as_nobody} {programs}/initdb -N -A trust --no-locale -D $made; mv $made cluster
            echo 'host all all samenet trust' >>cluster/pg_hba.conf; echo "{report}" >report.sql""",
        start=f"""chown -R nobody cluster; exec {as_nobody} {programs}/postgres -D cluster \
            -h $address -p $port -k '' -c max_wal_size=64MB""",
        ready=f"{programs}/pg_isready -h $address -p $port",
        fill=f"{pgbench} -i",
        load=f"{pgbench} -n -c 4 -T {ROUND_SECONDS} -b tpcb-like@10 -f report.sql@1",
    )


def mariadb():
    options = "--no-defaults --user=root --datadir=$PWD/tables --innodb-log-file-size=8M"
    client = "mariadb --no-defaults -h $address -P $port -e"
    sysbench = """sysbench oltp_read_write --mysql-host=$address --mysql-port=$port \
        --mysql-user=root --table-size=20000"""
    return Server(
        prepare=f"mariadb-install-db {options}",
        start=f"""exec mariadbd {options} --bind-address=$address --port=$port --socket=socket \
            --skip-grant-tables --skip-name-resolve""",
        ready=f"{client} 'select 1'",
        fill=f"{client} 'create database sbtest'; {sysbench} prepare",
        load=f"{sysbench} --threads=4 --time={ROUND_SECONDS} run",
    )


def redis():
    """Debian's redis-server is a link to this program, which acts by the name that it has."""
    benchmark = "redis-benchmark -h $address -p $port -q -c 4 -P 50 -r 10000"
    script = "return cjson.encode(redis.call('lrange', 'mylist', 0, 20))"
    return Server(
        start="""exec -a redis-server redis-check-rdb --bind $address --port $port \
            --protected-mode no --appendonly yes""",
        ready="redis-cli -h $address -p $port ping",
        load=f"""{benchmark} -n 4000 -t set,get,incr,lpush,sadd,hset,zadd,lrange_100,mset
            {benchmark} -n 2000 eval "{script}" 0""",
    )


def nginx():
    return Server(
        prepare=f"""head -c 8000 {LICENCES}/GPL-3 >page.html
            openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem \
                -out certificate.pem""",
        start=f"""sed s/LISTEN/$address:$port/ {FILES}/nginx.conf >nginx.conf
            exec {from_debian("nginx")}/usr/sbin/nginx -p $PWD -e stderr -c nginx.conf""",
        ready=curl("/page.html", "https"),
        load=wrk("/pages/####", "/proxied/page.html", "/certificate.pem", scheme="https"),
    )


def etcd(suite=None):
    """Keys and values are in base64."""
    return Server(
        start=f"""exec {from_debian("etcd-server", suite)}/usr/bin/etcd --enable-pprof \
            --listen-client-urls http://$address:$port --listen-peer-urls unix://peers:0 \
            --logger zap --advertise-client-urls http://$address:$port""",
        ready=curl("/health"),
        load=wrk(
            f'/v3/kv/put {{"key": "a2V5####", "value": "{"####" * 50}"}}',
            '/v3/kv/range {"key": "a2V5####"}',
            '/v3/kv/range {"key": "a2V5####", "range_end": "a2V6", "limit": 20}',
            connections=16,
        ),
    )


def meilisearch(directory):
    """It searches the paragraphs of Debian's licences, and indexes more documents meanwhile."""
    texts = [path.read_text() for path in sorted(LICENCES.iterdir())]
    paragraphs = enumerate(re.split(r"\n\s*\n", "\n\n".join(texts)))
    (directory / "texts.json").write_text(json.dumps([{"id": n, "text": t} for n, t in paragraphs]))
    post = "curl -fsS -H 'Content-Type: application/json' http://$address:$port/indexes"
    queries = "free software", "waranty of merchantibility", "distribute modified cop", "patent"
    searches = [json.dumps({"q": query, "attributesToHighlight": ["text"]}) for query in queries]
    return Server(
        start=f"""exec {from_conda("meilisearch", "1.5")} --no-analytics --log-level WARN \
            --http-addr $address:$port""",
        ready=curl("/health"),
        fill=f"""{post}/texts/documents -d @../texts.json
            until {post}/texts/stats | grep '"numberOfDocuments":[1-9].*"isIndexing":false'
            do sleep 0.2; done""",
        load=f"""{post}/notes/documents -d '[{{"id": '$RANDOM', "text": "a note"}}]'
            {wrk(*(f"/indexes/texts/search {search}" for search in searches))}""",
    )


def ffmpeg():
    """It decodes H.264 and AAC, scales, and encodes both again, until it is ended."""
    ffmpeg = "ffmpeg -nostdin -v error"
    return Server(
        prepare=f"{ffmpeg} -f lavfi -i testsrc2=s=640x360:d=4 -f lavfi -i sine=d=4 in.mp4",
        start=f"""exec {ffmpeg} -stream_loop -1 -i in.mp4 -vf scale=480:270 -preset fast \
            -progress $out/progress out.mp4""",
        ready="grep -q frame= ../progress",
    )


def numpy():
    """OpenBLAS would take the emulated CPU for an Opteron, and use instructions that it lacks."""
    return Server(
        start=f"OPENBLAS_CORETYPE=Nehalem exec /usr/bin/python3 {FILES}/algebra.py",
        ready="grep -q ready ../server.log",
    )


def gunicorn():
    return Server(
        start=f"exec gunicorn -b $address:$port -t 300 --pythonpath {WORKLOADS} 'shop:create()'",
        ready=curl("/"),
        load=wrk("/"),
    )


def uwsgi():
    return Server(
        start=f"""exec uwsgi-core --plugin python3 --master --die-on-term --enable-threads \
            --http-socket $address:$port --disable-logging --pythonpath {WORKLOADS} \
            --module 'shop:create()'""",
        ready=curl("/"),
        load=wrk("/"),
    )


def puma():
    return Server(
        start=f"exec puma -e production -t 4:4 -b tcp://$address:$port {FILES}/config.ru",
        ready=curl("/pages/1"),
        load=wrk("/pages/####", '/orders {"customer": ####}'),
    )


def tomcat(java_flags):
    """It serves its own examples. The first run compiles their pages."""
    pages = """jsp2/el/basic-arithmetic.jsp jsp2/el/functions.jsp?foo=####
        jsp2/tagfiles/products.jsp jsp2/simpletag/book.jsp tagplugin/foreach.jsp""".split()
    paths = [f"/examples/jsp/{page}" for page in pages] + ["/examples/servlets/index.html"]
    home, examples = "/usr/share/tomcat10", from_debian("tomcat10-examples")
    return Server(
        prepare=f"""mkdir conf webapps; cp {FILES}/server.xml conf
            cp {from_debian("tomcat10")}/usr/share/tomcat10/etc/web.xml conf
            cp -aL {examples}/usr/share/tomcat10-examples/examples webapps
            rm webapps/examples/META-INF/context.xml""",
        start=f"""exec /usr/bin/java {" ".join(java_flags)} -Daddress=$address -Dport=$port \
            -Dtomcat.util.scan.StandardJarScanFilter.jarsToSkip='*' \
            -Dtomcat.util.scan.StandardJarScanFilter.jarsToScan='taglibs*' \
            -Dcatalina.home={home} -Dcatalina.base=$PWD \
            -cp {home}/bin/bootstrap.jar:{home}/bin/tomcat-juli.jar \
            org.apache.catalina.startup.Bootstrap""",
        ready="\n".join(curl(path.partition("?")[0]) for path in paths),
        fill="true",
        load=wrk(*paths, connections=2),
    )


PHP_EXTENSIONS = "ctype dom excimer fileinfo iconv intl mbstring pdo pdo_sqlite xml xmlreader"


def php_settings(jit):
    """Excimer's stacks go to the file that the prepended script names."""
    lines = [f"extension={name}" for name in PHP_EXTENSIONS.split()]
    lines += ["zend_extension=opcache", "opcache.file_update_protection=0", "max_execution_time=0"]
    lines += ["opcache.validate_timestamps=0", "opcache.enable_file_override=1"]
    lines += ["opcache.jit=tracing", "opcache.jit_buffer_size=64M"] * jit
    return "\n".join([*lines, f"auto_prepend_file={FILES}/excimer.php"])


def fpm(jit):
    """The start of nginx and PHP-FPM, which serve the directory site/."""
    return f"""echo '{php_settings(jit)}' >php.ini
        sed s/LISTEN/$address:$port/ {FILES}/nginx-fpm.conf >nginx.conf
        {from_debian("nginx")}/usr/sbin/nginx -p $PWD -e stderr -c nginx.conf &
        export PHP_INI_SCAN_DIR=
        exec {from_debian("php8.2-fpm")}/usr/sbin/php-fpm8.2 -FR -p $PWD -c php.ini \
            -y {FILES}/fpm.conf"""


def apache_php():
    module = from_debian("libapache2-mod-php8.2") / "usr/lib/apache2/modules/libphp8.2.so"
    return f"""echo '{php_settings(False)}' >php.ini; chmod -R a+rwX .
        export PHP_INI_SCAN_DIR= module={module} data=$PWD
        exec apache2 -DNO_DETACH -DFOREGROUND -d $PWD -f {FILES}/apache-php.conf"""


def mediawiki(start):
    """It parses a licence for each request, with its caches off."""
    root = from_debian("mediawiki", others=["mediawiki-classes"])
    settings = """$wgSQLiteDataDir = "/tmp/zoo-data/tables"; $wgServer = "http://localhost";
        $wgLocalisationCacheConf["storeServer"]["dbDirectory"] = $wgSQLiteDataDir;
        $wgLocalisationCacheConf["manualRecache"] = $wgShowExceptionDetails = true;
        $wgParserCacheType = $wgMainCacheType = $wgSessionCacheType = CACHE_NONE;
        $wgMessageCacheType = $wgLanguageConverterCacheType = CACHE_NONE; $wgJobRunRate = 0;"""
    return Server(
        prepare=f"""cp -a {root}/usr/share/mediawiki ../site; ln -s $PWD/../site; data=$PWD; cd site
            rm -rf LocalSettings.php config extensions extensions-core images
            find . -path '*/i18n/*.json' ! -name en.json -delete
            php maintenance/install.php --dbtype sqlite --dbpath $data/tables --scriptpath '' \
                --skins MonoBook --pass a-long-password Zoo Keeper
            sed -E 's/^ *([0-9]+[.] .*)/== \\1 ==/; s/^ +//; s/(Program|License)/[[\\1]]/g' \
                {LICENCES}/GPL-2 | php maintenance/edit.php Licence
            php maintenance/rebuildLocalisationCache.php --lang en --force
            echo '{settings}' >>LocalSettings.php""",
        start=start,
        ready=curl("/index.php?title=Licence"),
        load=curl("/index.php?title=Licence"),
    )


def resetting_php():
    return Server(
        prepare=f"mkdir site; cp {FILES}/reset.php site/index.php",
        start=fpm(jit=True),
        ready=curl("/index.php"),
        load=wrk("/index.php", connections=1),
    )


def nginx_lua():
    """OpenResty's module and LuaJIT, which render Markdown and JSON in Lua."""
    others = "libnginx-mod-http-ndk libluajit2-5.1-2 lua-resty-core lua-resty-lrucache".split()
    root = from_debian("libnginx-mod-http-lua", others=others)
    return Server(
        prepare=f"head -c 3000 {LICENCES}/GPL-3 >page.md",
        start=f"""sed "s/LISTEN/$address:$port/; s,ROOT,{root},g; s,FILES,{FILES}," \
                {FILES}/nginx-lua.conf >nginx.conf
            export LD_LIBRARY_PATH={root}/usr/lib/x86_64-linux-gnu
            exec {from_debian("nginx")}/usr/sbin/nginx -p $PWD -e stderr -c nginx.conf""",
        ready=curl("/page"),
        load=wrk("/page", '/order {"customer": ####, "items": [####, ####]}', "/order {}"),
    )


def rabbitmq():
    program = next(
        from_debian("rabbitmq-server").glob("usr/lib/rabbitmq/lib/*/sbin/rabbitmq-server")
    )
    client = f"/usr/bin/python3 {FILES}/messages.py $address $port"
    return Server(
        start=f"""printf '%s\\n' "listeners.tcp.1 = $address:$port" 'loopback_users = none' \
                'handshake_timeout = 120000' 'log.console = true' >rabbitmq.conf
            export HOME=$PWD RABBITMQ_{{MNESIA,LOG}}_BASE=$PWD
            export RABBITMQ_CONFIG_FILE=$PWD/rabbitmq.conf
            export RABBITMQ_ENABLED_PLUGINS_FILE=$PWD/plugins RABBITMQ_NODENAME=rabbit@localhost
            exec {program}""",
        ready=f"{client} 0",
        load=f"{client} {ROUND_SECONDS}",
    )
