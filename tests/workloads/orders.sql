-- SPDX-License-Identifier: Apache-2.0
-- Work for sqlite3: inserts, an index, a join and a sort, on a database in a file.
PRAGMA cache_size = 50;
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, note TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60000)
INSERT INTO orders SELECT i, i * 7919 % 5003, printf('%s-%x', hex(randomblob(24)), i) FROM n;
CREATE INDEX by_customer ON orders (customer, note);
SELECT count(*) FROM orders a JOIN orders b USING (customer) WHERE a.id % 9 = 0 AND b.note LIKE '%AB%';
SELECT count(*) FROM (SELECT note FROM orders ORDER BY lower(note) DESC LIMIT 50000);
